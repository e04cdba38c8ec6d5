// The newest overview, kept current by long polls.
import { get } from "./api.js";

const retryPause = 2000;

export const feed = Object.assign(new EventTarget(), { overview: null, byName: new Map(), trouble: null });

export const nameOf = (key) => key && `${key.kind}/${key.namespace}/${key.name}${key.cluster === "local" ? "" : ` on ${key.cluster}`}`;

// follow returns once the token is refused.
export async function follow() {
  for (;;) {
    try {
      const overview = await get(["overview"], { after: feed.trouble ? "" : feed.overview?.version });
      const news = overview.version !== feed.overview?.version;
      Object.assign(feed, { overview, trouble: null, byName: new Map(overview.owners.map((owner) => [nameOf(owner), owner])) });
      feed.dispatchEvent(new Event("link"));
      if (news) feed.dispatchEvent(new Event("change"));
    } catch (error) {
      feed.trouble = error;
      feed.dispatchEvent(new Event("link"));
      if (error.status === 401) return error;
      await new Promise((resume) => setTimeout(resume, retryPause));
    }
  }
}

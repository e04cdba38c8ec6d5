import { nextFor } from "./attention.js";
import { el } from "./dom.js";
import { to } from "./links.js";
import { feed, nameOf } from "./overview-feed.js";
import { badge, card, empty, ownerLink, tone } from "./parts.js";
import { briefRevision } from "./words.js";

// waves shows a Fleet's clusters against its waves.
export function waves(owner) {
  const { phase, wave: current, clusters = [], removalCode } = owner.fleet;
  const members = new Map(feed.overview.owners.filter((other) => nameOf(other.parent) === nameOf(owner)).map((member) => [member.cluster, member]));
  const chip = ({ name, state, revision, message }) => {
    const member = members.get(`${owner.namespace}/${name}`);
    const title = [state, briefRevision(revision), message].filter(Boolean).join(" · ");
    return el(`a.cluster.${tone(state)}`, { href: member && to.owner(member), title, "data-row": member && `cluster ${nameOf(member)}` }, name, el("small", state));
  };
  const column = ([name, inWave]) =>
    el(name && name === current ? "div.wave.current" : "div.wave",
      el("h3", name || "Leaving", el("small", `${inWave.filter((cluster) => cluster.state === "Healthy").length} of ${inWave.length} healthy`)),
      el("div.clusters", inWave.map(chip)));
  // The phase is that of the last valid spec, so any failure comes first.
  const state = owner.state === "failed" ? owner.reason : (phase ?? owner.state);
  return card(["Fleet ", ownerLink(owner)], [el("code", briefRevision(owner.revision)), badge(owner.state, state)],
    clusters.length ? el("div.waves", [...Map.groupBy(clusters, (cluster) => cluster.wave)].map(column)) : empty("It selects no cluster."),
    owner.state !== "ready" && el("div.body", el("p", briefRevision(owner.message)), nextFor(owner, "waiting")),
    removalCode && el("div.body", el("p", "Clusters wait for approval to leave, which deletes their workloads."), nextFor(owner, "held")));
}

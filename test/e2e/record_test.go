package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

func TestTheHistoryNamesTheCommitOfEachChange(t *testing.T) {
	data := func(lines ...string) string {
		return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, namespace: NS}\ndata:\n  " + strings.Join(lines, "\n  ") + "\n"
	}
	child := func(value string) string {
		return kustomization("app", "patches:", `- {target: {name: b}, patch: "- {op: replace, path: /data/value, value: `+value+`}"}`)
	}
	team := newTeam(t, shared, files{
		"top/app.yaml": child("one"), "app/kustomization.yaml": "resources:\n- a.yaml\n- b.yaml\n- old.yaml\n",
		"app/a.yaml": data("x: one", "kept: one", "dropped: one"), "app/b.yaml": configMap("b", "base"), "app/old.yaml": configMap("old", "1"), "app/unlisted.yaml": configMap("unlisted", "1"),
	})
	team.create(kustomization("top"))
	team.awaitReady("app")
	edit := team.commitAs("First Author", "Change x", files{"app/a.yaml": data("x: two", "kept: one", "dropped: one")})
	removal := team.commitAs("Second Author", "Drop a key", files{"app/a.yaml": data("x: two", "kept: one")})
	ofParent := team.commitAs("Third Author", "Patch b", files{"top/app.yaml": child("two")})
	deletion := team.commitAs("Third Author", "Delete old", files{"app/kustomization.yaml": "resources:\n- a.yaml\n- b.yaml\n"}, "app/old.yaml")
	last := team.commitAs("Last Author", "Touch another file", files{"README.md": "Later."})
	team.request(team.source())
	patched := team.configMap("b")
	team.await(patched, func() bool { return patched.Data["value"] == "two" })
	team.awaitReady("app")
	team.awaitPruned("app")

	printed := team.ask("log", "-k", team.expand("NS/app"), "--applied", "--revision", last)
	t.Log(printed)
	for change, commit := range map[string]string{
		`data.x: "one" → "two"`: edit + " by First Author: Change x", `data.dropped: "one" → \(none\)`: removal,
		`data.value: "one" → "two"`: ofParent, `delete ConfigMap/NS/old .*\n`: deletion,
	} {
		require.Regexp(t, change+`.*\n +commit `+commit, printed)
	}
	require.NotContains(t, printed, "Last Author")

	t.Log("each commit finds its own change, and the runs that brought it")
	// The parent's change of the spec may supersede the child's first run, which then lists the change as only rendered.
	applied := team.changes("--changes", "--applied", "-k", team.expand("NS/app"), "--revision", edit)
	require.Equal(t, []string{"update ConfigMap/NS/a true one→two app/a.yaml:5 build"}, applied)
	require.Contains(t, team.ask("log", "--revision", edit), "GitRepository/NS/repo")
	var listed view.Listing
	must(t, json.Unmarshal([]byte(team.ask("log", "-k", team.expand("NS/app"), "--revision", removal, "-o", "json")), &listed))
	require.Regexp(t, "commit +"+last+"(?s:.*)commit +"+edit, team.ask("log", listed.Runs[0].ID))

	t.Log("an object that an old file describes comes from the commit that lists the file")
	listing := team.commitAs("First Author", "List it", files{"app/kustomization.yaml": "resources:\n- a.yaml\n- b.yaml\n- unlisted.yaml\n"})
	team.push(files{"README.md": "Later still."})
	team.awaitReady("app")
	require.Contains(t, team.ask("log", "--object", team.expand("ConfigMap/NS/unlisted")), "commit "+listing)
}

func TestEachFieldOfASkippedObjectNamesItsOwnCommit(t *testing.T) {
	version := func(marker, x, y string) files {
		return files{"app/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  namespace: NS\n" + marker + "data:\n  x: " + x + "\n  z: " + y + "\n"}
	}
	const ignored = "  annotations: {kustomize.toolkit.fluxcd.io/ssa: Ignore}\n"
	team := newTeam(t, shared, version("", "one", "one"))
	team.create(kustomization("app"))
	team.awaitReady("app")
	apply := func(subject string, content files) string {
		commit := team.commitAs("First Author", subject, content)
		team.request(team.source())
		team.awaitReady("app")
		return commit
	}
	first := apply("Change x", version(ignored, "two", "one"))
	second := apply("Change z", version(ignored, "two", "two"))
	last := apply("Apply it again", version("", "two", "two"))

	printed := team.ask("log", "-k", team.expand("NS/app"), "--applied", "--changes", "--revision", last)
	require.Regexp(t, `data.x: "one" → "two".*\n +commit `+first, printed)
	require.Regexp(t, `data.z: "one" → "two".*\n +commit `+second, printed)
}

func TestTheHistoryShowsEditsInTheCluster(t *testing.T) {
	team := newTeam(t, shared, files{
		"top/app.yaml": kustomization("app", "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}"), "app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "${word}"),
	})
	team.create("{apiVersion: v1, kind: Secret, metadata: {name: vars, namespace: NS}, stringData: {word: private-word}}")
	team.create(kustomization("top"))
	team.awaitReady("app")
	byHand := func(object client.Object, patch string) {
		must(t, team.Client.Patch(t.Context(), object, team.mergePatch(patch), client.FieldOwner("on-call")))
	}

	t.Log("a repair shows what it undid, unless that may be a secret")
	for name, want := range map[string]string{"a": "1", "b": "private-word"} {
		edited := team.configMap(name)
		byHand(edited, "data: {value: by-hand-"+name+"}")
		team.await(edited, func() bool { return edited.Data["value"] == want })
		team.reconcile("app")
	}
	printed := team.ask("log", "-k", team.expand("NS/app"), "--field", "data.value")
	require.Regexp(t, `repair ConfigMap/NS/a .*\n +data.value: "by-hand-a" → "1" +undoes an edit by on-call`, printed)
	require.Regexp(t, `repair ConfigMap/NS/b .*\n +data.value: \*\*\* → \*\*\*`, printed)

	t.Log("an edit of the spec is not Git's")
	team.patch(team.kustomization("top"), "spec: {suspend: true}")
	byHand(team.kustomization("app"), `spec: {patches: [{target: {name: a}, patch: "- {op: replace, path: /data/value, value: patched}"}]}`)
	edited := team.awaitReady("app").Status.LastChangingRun
	const remark = "spec.patches edited in the cluster by someone with on-call"
	require.Contains(t, team.ask("log", "--object", team.expand("ConfigMap/NS/a"), "-n", "1"), remark)
	require.Regexp(t, edited+".*"+remark, team.ask("log", "-k", team.expand("NS/app")))
	team.push(files{"app/c.yaml": configMap("c", "1")})
	team.awaitReady("app")
	require.NotContains(t, team.ask("log", "--object", team.expand("ConfigMap/NS/c")), remark)

	t.Log("nor is a commit's change of the spec an edit")
	team.patch(team.kustomization("app"), "spec: {patches: null}")
	team.awaitReady("app")
	team.patch(team.kustomization("top"), "spec: {suspend: false}")
	team.awaitReady("top")
	team.push(files{"top/app.yaml": kustomization("app", "postBuild: {substitute: {word: plain}}")})
	plain := team.configMap("b")
	team.await(plain, func() bool { return plain.Data["value"] == "plain" })
	require.NotContains(t, team.ask("log", team.awaitReady("app").Status.LastChangingRun), "edited in the cluster")
}

func TestTheHistoryOfAnAdoptedRelease(t *testing.T) {
	team := newTeam(t, shared, files{"far/a.yaml": configMap("far", "1")})
	repository := team.serveCharts(shop("1.0.0", nil))
	team.helm("install", "adopted", "shop", "--repo", repository.URL)
	team.create(helmRelease("adopted", "driftDetection: {mode: enabled}"))
	release := team.helmRelease("adopted")
	team.await(release, func() bool { return len(release.Status.HealthyRenders) > 0 })
	revision := release.Status.History.Latest().Version
	team.publish(repository, shop("1.1.0", chartrepo.Files{}))
	team.awaitRelease("adopted", revision+1)
	changes := team.changes("--changes", "-k", team.expand("NS/adopted"))
	require.Len(t, changes, 2)
	require.Equal(t, "present ConfigMap/adopted true", changes[0])
	require.Contains(t, changes[1], "update ConfigMap/adopted true 1.0.0 default→1.1.0 default")

	drifted := team.configMap("adopted")
	team.patch(drifted, "data: {value: by-hand}")
	team.await(drifted, func() bool { return drifted.Data["value"] != "by-hand" })
	team.reconcileRelease("adopted")
	changes = team.changes("--changes", "-k", team.expand("NS/adopted"))
	require.Contains(t, changes[len(changes)-1], "repair ConfigMap/adopted true by-hand→1.1.0 default")

	t.Log("a run with a kubeConfig is not local")
	team.addCluster("far")
	team.create(kustomization("far", "kubeConfig: {secretRef: {name: far}}"))
	team.awaitReady("far")
	require.Contains(t, team.ask("log", "--cluster", team.expand("NS/far")), "Kustomization/NS/far on NS/far")
	require.Len(t, team.changes("--changes", "--cluster", "far", "-k", team.expand("NS/far")), 1)
	require.Empty(t, team.changes("--changes", "--cluster", "local", "-k", team.expand("NS/far")))
	require.NotContains(t, team.ask("log", "--cluster", "local", "-k", team.expand("NS/far")), "Kustomization")
}

func TestWhatWasRunningFromAStoreAndABundle(t *testing.T) {
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: NS}, stringData: {password: private-word}}"
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "one"), "app/db.yaml": secret})
	start := time.Now().Format(time.RFC3339Nano)
	team.create(kustomization("app"))
	first := team.awaitReady("app").Status.LastFinishedRun
	early := time.Now().Format(time.RFC3339Nano)
	commit := team.commitAs("First Author", "Change a", files{"app/a.yaml": configMap("a", "two")})
	team.push(files{"README.md": "Later."})
	second := team.awaitReady("app").Status.LastFinishedRun
	team.push(files{"app/a.yaml": configMap("a", "three") + "immutable: maybe\n"})
	refused := team.awaitNotReady("app", meta.ReconciliationFailedReason, "").Status.LastFinishedRun

	dir := t.TempDir()
	writeSigner(t, filepath.Join(dir, "signer"))
	bundle := filepath.Join(dir, "app.sluice")
	app := team.expand("NS/app")
	team.ask("export", "-k", app, "--to", bundle, "--signing-key", filepath.Join(dir, "signer.key"))
	fromBundle := []string{"--bundle", bundle, "--signer", filepath.Join(dir, "signer.pub"), "--bundle-key", bundle + ".key"}
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{"render", "--run", first}, "value: one"},
		{[]string{"render", "--run", first, "-o", "json"}, `"password": "***"`},
		{[]string{"render", "--run", refused}, "NS/app was not applied in full"},
		{[]string{"render", "--at", early, "-k", app}, "value: one"},
		{[]string{"render", "--at", "0s", "-k", app}, "value: two"},
		{[]string{"log", "-k", app, "--failed"}, refused},
		{[]string{"log", "-k", app, "--revision", commit, "--changes"}, "by First Author"},
		{[]string{"log", second}, "by First Author"},
		{[]string{"blame", "--run", second, "ConfigMap/a"}, "app/a.yaml:4"},
		{[]string{"explain", "--run", second, "Secret/db"}, "***"},
		{[]string{"diff", "--run", second}, "value: two"},
	} {
		printed := team.ask(c.args...)
		require.Contains(t, printed, c.want, c.args)
		require.NotContains(t, printed, "private-word", c.args)
		require.Equal(t, team.expand(printed), team.run(t, append(c.args, fromBundle...)...), c.args)
	}
	require.NotContains(t, team.ask("log", "-k", app, "--failed"), second)
	team.wantExit(t, 1, "nothing that was applied by", "render", "--at", start, "-k", app, "--data-dir", team.dataDir)
	require.Contains(t, team.run(t, "log", "--changes", "--bundle", bundle), "sealed runs are left out")
	team.wantExit(t, 1, "it is sealed", "render", "--run", first, "--bundle", bundle)
	team.wantExit(t, 2, "one of PATH, --run ID and --at TIME", "render", "--run", first, "--at", "1h")

	team.remove(team.kustomization("app"))
	team.wantExit(t, 1, "nothing that was applied by", "render", "--at", "0s", "-k", app, "--data-dir", team.dataDir)
}

func TestARestoreOfAnOlderBackupLeavesAGap(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir, "--helm")
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1"), "quiet/q.yaml": configMap("q", "1")})
	team.serveCharts(shop("1.0.0", nil))
	team.create(kustomization("app"))
	team.create(helmRelease("chart"))
	team.awaitReady("app")
	team.awaitRelease("chart", 1)
	backups := t.TempDir()
	must(t, os.WriteFile(filepath.Join(backups, "sluice-29990101T000000Z.backup"), nil, 0o600))
	require.Contains(t, team.ask("store", "backup", "--keep", "1", backups), "deleted "+filepath.Join(backups, "sluice-2999"))
	kept, err := filepath.Glob(filepath.Join(backups, "*"))
	must(t, err)
	require.Len(t, kept, 1)
	backup := kept[0]

	t.Log("what is lost is a failed build, which leaves the admitted run as it was, and an upgrade")
	team.push(files{"app/a.yaml": "{"})
	lost := team.awaitNotReady("app", meta.BuildFailedReason, "").Status.LastFinishedRun
	team.patch(team.helmRelease("chart"), "spec: {values: {word: new}}")
	upgraded := team.awaitRelease("chart", 2)
	team.await(upgraded, func() bool { return len(upgraded.Status.HealthyRenders) == 2 })
	lostRender := upgraded.Status.HealthyRenders[0].Run
	inGap := time.Now().Format(time.RFC3339Nano)
	must(t, own.server.Stop(syscall.SIGTERM))
	printed, fails := team.status()
	require.True(t, fails)
	require.Contains(t, printed, "stale: no sluice serve is reconciling")
	stopped := time.Now().Format(time.RFC3339Nano)

	key := filepath.Join(own.dataDir, "key")
	own.dataDir = filepath.Join(t.TempDir(), "restored")
	team.ask("store", "restore", backup)
	must(t, os.Link(key, filepath.Join(own.dataDir, "key")))
	own.serve(t, "--data-dir", own.dataDir, "--helm")
	team.push(files{"app/a.yaml": configMap("a", "2")})
	team.awaitReady("app")
	team.reconcileRelease("chart")
	team.reconcile("app")

	printed, err = own.sluice.Run(t.Context(), "verify", "--cluster", "--data-dir", own.dataDir)
	t.Log(printed)
	require.Error(t, err)
	require.Contains(t, printed, "the last of them "+lost)
	require.Contains(t, printed, "2 problems")
	require.Contains(t, team.ask("log", "-k", "app"), "the log has lost earlier runs")
	require.Contains(t, team.ask("verify", "--cluster", "--gaps-since", "0s"), "No problem")
	require.Contains(t, team.ask("log", "-k", "app", "--applied"), "the log has lost earlier runs")
	require.Contains(t, team.ask("log", "-k", "app", "--since", inGap, "--until", stopped), "where the log has lost runs")
	team.wantExit(t, 1, "the record has lost its runs from that time", "render", "--at", inGap, "-k", "chart", "--data-dir", own.dataDir)
	require.Contains(t, team.ask("render", "--at", "0s", "-k", "app"), `value: "2"`)
	require.False(t, team.awaitRelease("chart", 2).Status.HealthyRenders.Has(lostRender), "a rollback must not pick it")
}

func TestTheRecordSaysWhoAsked(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	claim := func(name string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, namespace: NS}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}", name)
	}
	content := perCluster("1")
	content["top/data.yaml"] = kustomization("data")
	content["data/a.yaml"] = configMap("a", "1")
	for _, name := range []string{"one", "two", "three", "four"} {
		content["data/"+name+".yaml"] = claim(name)
	}
	team := newTeam(t, own, content)
	team.create(kustomization("top"))
	team.awaitReady("data")
	data := team.expand("NS/data")
	hold := func(name string) *api.Kustomization {
		team.push(nil, "data/"+name+".yaml")
		return team.awaitHeld("data", "PersistentVolumeClaim/NS/"+name)
	}
	deletion := func(name string) string {
		team.awaitPruned("data")
		return team.ask("log", "--applied", "--object", "PersistentVolumeClaim/"+name, "-n", "1")
	}

	t.Log("with no policy, a name is only claimed")
	hold("one")
	own.run(t, "approve", data, "--reason", "it has moved")
	require.Regexp(t, `commit `+team.revision[10:18]+`.*\n +approved by admin \(claimed\): it has moved`, deletion("one"))
	require.Regexp(t, `note +deletions approved by admin.*\napproved +PersistentVolumeClaim/NS/one`, team.ask("log", team.awaitReady("data").Status.LastChangingRun))

	t.Log("with it, the API server vouches, and refuses another's name")
	own.applyOverlay(t, "single")
	app := hold("two")
	forge := func(value string) error {
		by := api.Requester{User: "another", Object: app.UID, Value: value}
		patch := fmt.Sprintf("metadata: {annotations: {%s: %q}}", api.RequesterAnnotation(api.ApproveAnnotation), by)
		return own.Client.Patch(t.Context(), team.kustomization("data"), team.mergePatch(patch), client.DryRunAll)
	}
	require.Eventually(t, func() bool { return forge("x") != nil }, time.Minute, 50*time.Millisecond, "the API server loads a policy in the background")
	require.ErrorContains(t, forge(app.Status.Deletions.Approval), "may only be set to your own name")
	own.run(t, "approve", data, "--reason", "it is empty")
	require.Contains(t, deletion("two"), "approved by admin: it is empty")

	t.Log("an approval that names nobody is not credited to the one before")
	code := hold("three").Status.Deletions.Approval
	must(t, own.Client.Patch(t.Context(), team.kustomization("data"), team.mergePatch("metadata: {annotations: {"+api.ApproveAnnotation+": '"+code+"'}}"), client.FieldOwner("a-script")))
	require.Contains(t, deletion("three"), "approved by someone with a-script")

	t.Log("one in Git is its commit's")
	hold("four")
	approving := strings.Replace(kustomization("data"), "NS}", "NS,\n  annotations: {"+api.ApproveAnnotation+": PersistentVolumeClaim/NS/four}}", 1)
	commit := team.commitAs("First Author", "Let four go", files{"top/data.yaml": approving})
	team.push(files{"data/a.yaml": configMap("a", "2")})
	require.Contains(t, deletion("four"), "approved by First Author, in commit "+commit+": Let four go")

	t.Log("a rollback, and its end")
	team.push(files{"data/a.yaml": configMap("a", "3")})
	team.awaitReady("data")
	own.run(t, "rollback", data, "--reason", "outage")
	app = team.kustomization("data")
	team.await(app, func() bool {
		return strings.Contains(condition(app.Status.Conditions, meta.ReadyCondition).Message, "rolled back")
	})
	own.run(t, "rollback", "--release", data, "--reason", "it was the network")
	team.awaitReady("data")
	require.Regexp(t, "Rollback .*rolled back by admin: outage\n(?s:.*)RollbackEnded .*rollback ended by admin: it was the network\n", team.ask("log", "-k", data))

	t.Log("a wave, in the runs of its clusters alone")
	team.addCluster("canary", "ring=0")
	team.addCluster("eu")
	team.create(fleetOf([]string{"canary", "eu"}, "waves: [{name: first, selector: {matchLabels: {ring: '0'}}}, {name: second, needsApproval: true}]"))
	team.awaitFleet(fleet.AwaitingApproval, "canary=Healthy", "eu=Pending")
	own.run(t, "fleet", "approve", team.expand("NS/shop"), "--reason", "the canary is well")
	team.awaitFleet(fleet.Complete, "canary=Healthy", "eu=Healthy")
	require.Regexp(t, `wave \w+/second approved by admin: the canary is well`, team.ask("log", "--cluster", "eu", "--applied"))
	require.NotContains(t, team.ask("log", "--cluster", "canary"), "approved")

	t.Log("nobody can repeat a request in another's name")
	own.run(t, "fleet", "pause", team.expand("NS/shop"))
	other := *own.Config
	other.Impersonate = rest.ImpersonationConfig{UserName: "another", Groups: []string{"system:masters"}}
	asOther, err := client.New(&other, client.Options{Scheme: own.Client.Scheme()})
	must(t, err)
	pause := func(value string) error {
		return asOther.Patch(t.Context(), &fleet.Fleet{ObjectMeta: team.named("shop")}, team.mergePatch("metadata: {annotations: {"+fleet.PausedAnnotation+": "+value+"}}"))
	}
	must(t, pause("null"))
	require.ErrorContains(t, pause("'true'"), "would repeat a request in another's name")
}

package release_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

// claimsChart is [appChart] with a volume claim for each name in .Values.claims.
func claimsChart() chartrepo.Files {
	return appChart("1.0.0", chartrepo.Files{"templates/claims.yaml": `{{ range .Values.claims }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ . }}
  {{ if eq . "kept" }}annotations: {helm.sh/resource-policy: keep}{{ end }}
spec: {accessModes: [{{ $.Values.mode | default "ReadWriteOnce" }}], resources: {requests: {storage: 1Gi}}}
{{ end }}`})
}

const noWaiting = "install: {disableWait: true}, uninstall: {disableWait: true}, rollback: {disableWait: true}"

func (w *world) claim(name string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: w.meta(name)}
}

// keepsClaim is false also for a claim that only its finalizer holds.
func (w *world) keepsClaim(name string) bool {
	claim := w.claim(name)
	return w.exists(claim) && claim.DeletionTimestamp == nil
}

// namesOf returns the names in inventory ids.
func namesOf(ids []string) (names []string) {
	for _, id := range ids {
		names = append(names, strings.Split(id, "_")[1])
	}
	return names
}

func TestForecast(t *testing.T) {
	w := newWorld(t, claimsChart(), "{"+noWaiting+", upgrade: {disableWait: true}, values: {claims: [data, kept, marked, gone]}}")
	forecast := func() helmspec.Forecast { return read(w, w.render(), stages.ForecastSlot) }
	require.Equal(t, helmspec.Forecast{Due: true, Revision: 1}, forecast(), "an install deletes nothing")
	require.Equal(t, []string{"kept"}, namesOf(w.did(w.run(), atInterval, installed).Kept))
	require.Equal(t, helmspec.Forecast{Revision: 1}, forecast(), "a release in sync is not upgraded")

	w.patch(w.claim("marked"), "metadata: {annotations: {helm.sh/resource-policy: keep}}")
	w.patch(w.claim("gone"), "metadata: {finalizers: null}")
	require.NoError(t, plane.Client.Delete(t.Context(), w.claim("gone")))
	w.edit("values: {greeting: changed}")
	require.ElementsMatch(t, []string{"app", "data"}, namesOf(forecast().Upgraded))
	require.Equal(t, 4, forecast().OutOf)

	w.edit("values: {broken: true, claims: [kept, marked], extra: [more]}")
	w.did(w.run(), helmspec.NextNever, notUpgraded)
	w.edit("values: {broken: false}")
	require.ElementsMatch(t, []string{"app", "data"}, namesOf(forecast().Upgraded), "Helm starts from the deployed revision")

	w.edit("releaseName: other")
	require.ElementsMatch(t, []string{"app", "more", "marked"}, namesOf(forecast().Uninstalled), "an uninstall goes by the newest manifest")
}

func TestForceDeletesNoClaim(t *testing.T) {
	w := newWorld(t, claimsChart(), "{"+noWaiting+", upgrade: {disableWait: true, force: true, serverSideApply: disabled}, values: {claims: [data]}}")
	w.did(w.run(), atInterval, installed)
	w.edit("values: {mode: ReadWriteMany}")
	w.did(w.run(), helmspec.NextNever, notUpgraded)
	require.True(t, w.keepsClaim("data"))
}

func TestRemediationSparesOlderClaims(t *testing.T) {
	for _, test := range []struct {
		strategy, action string
		guardOff         bool
	}{{"rollback", rolledBack, false}, {"uninstall", removed, false}, {"uninstall", removed, true}} {
		t.Run(test.strategy, func(t *testing.T) {
			w := newWorld(t, claimsChart(), "{"+noWaiting+", upgrade: {disableWait: true, remediation: {retries: 1, strategy: "+test.strategy+"}}, values: {claims: [data]}}")
			w.did(w.run(), atInterval, installed)
			w.edit("values: {broken: true, claims: [data, new]}")
			job := w.render()
			require.NoError(t, stages.ClearanceSlot.Put(t.Context(), job.Payloads, stages.Clearance{ReplaceAny: test.guardOff}))
			w.did(w.apply(job), helmspec.NextRetry, notUpgraded, test.action)
			require.Equal(t, !test.guardOff, w.keepsClaim("data"))
			require.False(t, w.keepsClaim("new"))
		})
	}
}

func TestAFailedInstallSparesAClaimThatItTookOver(t *testing.T) {
	w := newWorld(t, claimsChart(), "{install: {disableWait: true, remediation: {retries: 1}}, values: {broken: true, claims: [data]}}")
	w.create(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: NAMESPACE},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	claim := w.claim("data")
	require.True(t, w.exists(claim))
	time.Sleep(time.Until(claim.CreationTimestamp.Add(time.Second))) // the API server's times have only seconds

	require.Contains(t, w.did(w.run(), helmspec.NextRetry, notInstalled, removed).summary, "data is left alone")
	require.True(t, w.keepsClaim("data"))
}

func TestHandOver(t *testing.T) {
	for name, test := range map[string]struct {
		successor, action string
	}{
		"to a HelmRelease of the same release": {"releaseName: app", "ReleaseHandedOver"},
		"not to one of another name":           {"releaseName: other", removed},
		"not to one of another storage":        {"releaseName: app, storageNamespace: other", removed},
		"not to one of another namespace":      {"releaseName: app, targetNamespace: other", removed},
		"not to one of another cluster":        {"releaseName: app, kubeConfig: {secretRef: {name: other}}", removed},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, appChart("1.0.0", nil), "{}")
			w.did(w.run(), atInterval, installed)
			w.create(`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: next, namespace: NAMESPACE},
  spec: {interval: 1h, chartRef: {kind: HelmChart, name: app}, ` + test.successor + "}}")
			w.did(w.apply(w.finalization()), helmspec.NextNever, test.action)
			require.Equal(t, test.action == removed, w.config("app") == nil)
		})
	}
}

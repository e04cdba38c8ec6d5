package policy_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
)

func specOf(t *testing.T, fields string) (spec changepolicy.Spec) {
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+fields+"}"), &spec))
	return spec
}

// setOf returns the policies p0, p1 and so on, which select everything.
func setOf(t *testing.T, specs ...string) policy.Set {
	var all []changepolicy.ChangePolicy
	for i, fields := range specs {
		all = append(all, changepolicy.ChangePolicy{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("p", i)}, Spec: specOf(t, "selector: {}, "+fields)})
	}
	return policy.Select(all, &api.Kustomization{}, nil)
}

func at(t *testing.T, text string) time.Time {
	parsed, err := time.Parse("2006-01-02 15:04", text)
	require.NoError(t, err)
	return parsed
}

func repeating(kind, schedule, duration, zone string) string {
	return fmt.Sprintf("{type: %s, schedule: '%s', duration: %s, timeZone: %s}", kind, schedule, duration, zone)
}

func windows(all ...string) string { return "windows: [" + strings.Join(all, ", ") + "]" }

// All times are UTC. Paris goes to summer time on 2026-03-29 at 01:00, and back on 2026-10-25 at 01:00.
func TestWhenWindowsAllowAChange(t *testing.T) {
	const paris = "Europe/Paris"
	const open = ""
	weekdays := repeating("allow", "0 9 * * MON-FRI", "8h", paris)
	christmas := "{type: deny, from: '2026-12-21', until: '2026-12-28', timeZone: Europe/Paris}"
	for name, test := range map[string]struct {
		policies []string
		// until has, for a time, when the next window opens.
		until map[string]string
	}{
		"weekdays, from the first minute to the last": {[]string{windows(weekdays)}, map[string]string{
			"2026-01-05 07:59": "2026-01-05 08:00", "2026-01-05 08:00": open, "2026-01-05 15:59": open,
			"2026-01-05 16:00": "2026-01-06 08:00", "2026-01-09 16:00": "2026-01-12 08:00",
		}},
		"over a weekend on which the clock changes": {[]string{windows(weekdays)}, map[string]string{
			"2026-03-27 16:00": "2026-03-30 07:00", "2026-10-23 15:00": "2026-10-26 08:00",
		}},
		"a weekend ends at midnight, however many hours it has": {[]string{windows(repeating("deny", "0 0 * * SAT", "48h", paris))}, map[string]string{
			"2026-03-27 22:59": open, "2026-03-27 23:00": "2026-03-29 22:00", "2026-10-25 22:30": "2026-10-25 23:00",
		}},
		"a window that starts in the skipped hour": {[]string{windows(repeating("deny", "30 2 * * *", "2h", paris))}, map[string]string{
			"2026-03-29 00:59": open, "2026-03-29 01:00": "2026-03-29 02:30",
		}},
		"a window within the skipped hour": {[]string{windows(repeating("allow", "0 2 * * *", "30m", paris))}, map[string]string{
			"2026-03-29 00:00": "2026-03-30 00:00",
		}},
		"a window within the repeated hour": {[]string{windows(repeating("allow", "0 2 * * *", "30m", paris))}, map[string]string{
			"2026-10-25 00:10": open, "2026-10-25 00:40": "2026-10-25 01:00", "2026-10-25 01:40": "2026-10-26 01:00",
		}},
		"a window over midnight": {[]string{windows(repeating("allow", "0 22 * * FRI", "4h", "UTC"))}, map[string]string{
			"2026-01-10 01:59": open, "2026-01-10 02:00": "2026-01-16 22:00",
		}},
		"a freeze wins, and includes its last day": {[]string{windows(weekdays, christmas)}, map[string]string{
			"2026-12-18 10:00": open, "2026-12-18 17:00": "2026-12-29 08:00", "2026-12-28 10:00": "2026-12-29 08:00",
		}},
		"a date that YAML has made a timestamp": {[]string{windows("{type: deny, from: '2026-12-21T00:00:00Z', until: '2026-12-28T00:00:00Z', timeZone: Europe/Paris}")}, map[string]string{
			"2026-12-20 22:59": open, "2026-12-20 23:00": "2026-12-28 23:00",
		}},
		"denials that overlap": {[]string{windows(repeating("deny", "0 8 * * *", "3h", "UTC"), repeating("deny", "0 10-12 * * *", "90m", "UTC"))}, map[string]string{
			"2026-01-05 08:00": "2026-01-05 13:30",
		}},
		"any window of one policy": {[]string{windows(weekdays, repeating("allow", "0 12 * * SUN", "1h", "UTC"))}, map[string]string{
			"2026-01-10 12:00": "2026-01-11 12:00", "2026-01-11 12:30": open,
		}},
		"all of several policies": {[]string{windows(weekdays), windows(repeating("allow", "0 9 * * *", "8h", "America/New_York"))}, map[string]string{
			"2026-01-05 09:00": "2026-01-05 14:00", "2026-01-05 15:00": open, "2026-01-09 20:00": "2026-01-12 14:00",
		}},
		"policies that never agree":  {[]string{windows(weekdays), windows(repeating("allow", "0 0 * * SUN", "8h", "UTC"))}, map[string]string{"2026-01-05 09:00": "never"}},
		"an allowed span that ended": {[]string{windows("{type: allow, from: 2026-01-01T08:00, until: 2026-01-01T09:00, timeZone: UTC}")}, map[string]string{"2026-01-01 08:30": open, "2026-01-01 09:00": "never"}},
	} {
		t.Run(name, func(t *testing.T) {
			for now, until := range test.until {
				change := setOf(t, test.policies...).Decide(policy.Render{Digest: "d"}, nil, at(t, now))
				require.Equal(t, until != open, change.IsHeldFor(api.OutsideWindow), now)
				if until == open || until == "never" {
					require.Nil(t, change.Until, now)
				} else {
					require.Equal(t, at(t, until), change.Until.Time, now)
				}
			}
		})
	}
}

func TestAWindowFollowsAClustersTimeZone(t *testing.T) {
	set := setOf(t, "windows: [{type: allow, schedule: '0 9 * * *', duration: 8h, timeZone: UTC, useClusterTimeZone: true}]")
	decide := func(cluster *policy.Cluster) *api.PendingChange {
		return set.Decide(policy.Render{Digest: "d", Cluster: cluster}, nil, at(t, "2026-01-05 12:00"))
	}
	require.False(t, decide(nil).IsHeld())
	require.Equal(t, at(t, "2026-01-06 00:00"), decide(&policy.Cluster{TimeZone: "Asia/Tokyo"}).Until.Time)
	require.True(t, decide(&policy.Cluster{Name: "lima"}).IsHeldFor(api.InvalidPolicy), "no zone is guessed")
}

func TestMistakesHoldEveryChange(t *testing.T) {
	for fields, want := range map[string]string{
		"needsApproval: true": "spec.selector is missing",
		"selector: {matchExpressions: [{key: a, operator: Is}]}":                                        "spec.selector is invalid",
		"selector: {}, " + windows(repeating("Allow", "0 9 * * *", "8h", "UTC")):                        "spec.windows[0].type must be allow or deny",
		"selector: {}, " + windows(repeating("allow", "0 9 * * *", "8h", "''")):                         "timeZone must name a time zone",
		"selector: {}, " + windows(repeating("allow", "0 9 * * *", "8h", "Local")):                      "timeZone must name a time zone",
		"selector: {}, " + windows(repeating("allow", "0 9 * * *", "2d", "UTC")):                        "duration must be",
		"selector: {}, " + windows(repeating("deny", "0 9 * * *", "0s", "UTC")):                         "duration must be",
		"selector: {}, " + windows(repeating("allow", "0 0 9 * * *", "8h", "UTC")):                      "must have five fields",
		"selector: {}, " + windows(repeating("allow", "TZ=UTC 9 * * *", "8h", "UTC")):                   "must have five fields",
		"selector: {}, " + windows(repeating("allow", "0 25 * * *", "8h", "UTC")):                       "above maximum",
		"selector: {}, " + windows(repeating("deny", "0 0 30 2 *", "8h", "UTC")):                        "it never starts",
		"selector: {}, " + windows(repeating("allow", "* 9-16 * * 1-5", "8h", "UTC")):                   "it starts again after 1m0s",
		"selector: {}, windows: [{type: deny, timeZone: UTC}]":                                          "spec.windows[0] needs either",
		"selector: {}, windows: [{type: deny, from: '2026-12-20', timeZone: UTC}]":                      "until must be a date",
		"selector: {}, windows: [{type: deny, from: '2026-12-20', until: '2026-01-04', timeZone: UTC}]": "until must be after from",
	} {
		all := []changepolicy.ChangePolicy{{Spec: specOf(t, fields)}}
		change := policy.Select(all, &api.Kustomization{}, nil).Decide(policy.Render{Digest: "d", Approved: true}, nil, at(t, "2026-01-05 12:00"))
		require.True(t, change.IsHeldFor(api.InvalidPolicy), fields)
		require.Contains(t, change.Why(), want)
	}
}

func TestWhichApprovalsCount(t *testing.T) {
	const closed = "windows: [{type: deny, from: '2026-01-01', until: '2026-12-31', timeZone: UTC}]"
	override := func(a *changepolicy.Approval) {
		a.Override = true
		a.Reason = "outage"
	}
	render := policy.Render{Kind: "Kustomization", Key: types.NamespacedName{Name: "app"}, Digest: "d"}
	for name, test := range map[string]struct {
		policies []string
		// edit changes the approval that the first policy has.
		edit func(*changepolicy.Approval)
		want []api.HoldReason
	}{
		"of this change":             {[]string{"needsApproval: true"}, func(*changepolicy.Approval) {}, nil},
		"of another render":          {[]string{"needsApproval: true"}, func(a *changepolicy.Approval) { a.Digest = "other" }, []api.HoldReason{api.NeedsApproval}},
		"of another object":          {[]string{"needsApproval: true"}, func(a *changepolicy.Approval) { a.Kind = "Fleet" }, []api.HoldReason{api.NeedsApproval}},
		"of this render, earlier":    {[]string{"needsApproval: true"}, func(a *changepolicy.Approval) { a.Since.Time = a.Since.Add(-time.Millisecond) }, []api.HoldReason{api.NeedsApproval}},
		"under another policy":       {[]string{"needsApproval: true", "needsApproval: true"}, func(*changepolicy.Approval) {}, []api.HoldReason{api.NeedsApproval}},
		"outside the windows":        {[]string{"needsApproval: true, " + closed}, func(*changepolicy.Approval) {}, []api.HoldReason{api.OutsideWindow}},
		"an override":                {[]string{"needsApproval: true, " + closed}, override, nil},
		"an override of a mistake":   {[]string{"windows: [{}]"}, override, nil},
		"an override of one policy":  {[]string{closed, closed}, override, []api.HoldReason{api.OutsideWindow}},
		"an override with no reason": {[]string{closed}, func(a *changepolicy.Approval) { a.Override = true }, []api.HoldReason{api.OutsideWindow}},
	} {
		t.Run(name, func(t *testing.T) {
			set := setOf(t, test.policies...)
			held := set.Decide(render, nil, at(t, "2026-01-05 12:00").Add(1234567))
			approval := changepolicy.Approval{Kind: render.Kind, Name: render.Key.Name, Digest: held.Digest, Since: held.Since}
			test.edit(&approval)
			set[0].Policy.Status.Approvals = []changepolicy.Approval{approval}
			var got []api.HoldReason
			for _, hold := range set.Decide(render, afterRestart(t, held), at(t, "2026-01-06 12:00")).Holds {
				got = append(got, hold.Reason)
			}
			require.Equal(t, test.want, got)
		})
	}
}

// afterRestart returns a change as the API server would give it back.
func afterRestart(t *testing.T, change *api.PendingChange) (read *api.PendingChange) {
	encoded, err := json.Marshal(change)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(encoded, &read))
	return read
}

func TestWhatAPolicySelects(t *testing.T) {
	all := []changepolicy.ChangePolicy{{ObjectMeta: metav1.ObjectMeta{Name: "p", Generation: 2}, Spec: specOf(t, "selector: {matchLabels: {env: prod}}")}}
	labelled := map[string]string{"env": "prod"}
	require.Len(t, policy.Select(all, &api.HelmRelease{ObjectMeta: metav1.ObjectMeta{Labels: labelled}}, nil), 1)
	require.Len(t, policy.Select(all, &fleet.Fleet{Spec: fleet.Spec{Template: fleet.Template{Metadata: fleet.Metadata{Labels: labelled}}}}, nil), 1)
	require.Empty(t, policy.Select(all, &api.Kustomization{}, nil))
	require.True(t, policy.Select(all, &api.Kustomization{}, []api.PolicyRef{{Name: "p", Generation: 2}})[0].ByEarlierLabels)
	require.Empty(t, policy.Select(all, &api.Kustomization{}, []api.PolicyRef{{Name: "p", Generation: 1}}), "its owner has edited the policy since")
}

package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/test/kit/natscluster"
	"github.com/sluice-gitops/sluice/test/kit/program"
)

// startPod runs a pod of sluice serve, and waits until its probes pass.
func (k kubelet) startPod(team *team, pod *corev1.Pod, addresses ...string) *program.Server {
	k.t.Helper()
	const free = "=127.0.0.1:0"
	server := k.start(pod, binary, append(addresses, "=:9440", free, "=:9090", free, "=:9292", free)...)
	container := pod.Spec.Containers[0]
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		awaitProbe(k.t, team.scrapeTarget(server).base+probe.HTTPGet.Path, http.StatusOK)
	}
	return server
}

func TestOverlayForOnePod(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
	single := own.applyOverlay(t, "backup/single")
	server := kubelet{own, t}.startPod(team, single.pods["sluice"])
	team.create(kustomization("app"))
	team.awaitReady("app")
	team.wantConfigMaps("a=1")
	require.Contains(t, team.awaitArtifact().URL, "http://sluice.sluice-system.svc:9090/")

	t.Log("the backup's command works in that pod, and keeps seven")
	_, command, _ := strings.Cut(strings.Join(single.job.Spec.Containers[0].Args, " "), " -- sluice ")
	root := podRoot(t, server)
	for day := range 7 {
		must(t, os.WriteFile(fmt.Sprintf("%s/backups/sluice-2026010%dT000000Z.backup", root, day+1), nil, 0o600))
	}
	must(t, os.WriteFile(root+"/backups/notes", nil, 0o600))
	own.run(t, strings.Fields(strings.NewReplacer(" /", " "+root+"/", "=/", "="+root+"/").Replace(command))...)
	kept, err := filepath.Glob(root + "/backups/*")
	must(t, err)
	require.Len(t, kept, 8)
	require.NotContains(t, kept, root+"/backups/sluice-20260101T000000Z.backup")
	own.run(t, "store", "restore", kept[7], "--data-dir", filepath.Join(t.TempDir(), "restored"))

	t.Log("a healthy serve starts and stops in a few lines, and has none for a probe or a quiet run")
	team.patch(team.kustomization("app"), "spec: {wait: true}")
	team.awaitReady("app")
	team.reconcile("app")
	must(t, server.Stop(syscall.SIGTERM))
	require.LessOrEqual(t, len(server.Log()), 9, strings.Join(server.Log(), "\n"))
}

// podRoot returns the folder that stands for the root of a pod with a data folder.
func podRoot(t *testing.T, server *program.Server) string {
	t.Helper()
	for _, arg := range server.Args {
		if folder, found := strings.CutPrefix(arg, "--data-dir="); found {
			return strings.TrimSuffix(folder, "/var/lib/sluice/data")
		}
	}
	t.Fatal("the pod has no data folder")
	return ""
}

func TestAnExportIsAWholeInstallation(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	must(t, own.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "flux-system"}}))
	const events = "--events-addr=http://notification-controller.flux-system.svc/"
	exported := own.applyInstallation(t, own.run(t, "install", "--export", "--image", "sluice:dev", "--flux-policy", "--", events)).pods["sluice"]
	require.Equal(t, own.applyOverlay(t, "from-flux").pods["sluice"].Spec, exported.Spec)

	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
	require.True(t, team.exists(&networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "flux-system", Name: "allow-sluice"}}))
	kubelet{own, t}.startPod(team, exported, events, "--events-addr="+postedURL)
	team.create(kustomization("app"))
	team.wantEvents("Kustomization", "app", "info Progressing ConfigMap/NS/a created")
}

func TestOverlaysForScaleAndForAnAgent(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	scaled, node := own.applyOverlay(t, "backup/scaled"), kubelet{own, t}
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "${value}"), "edge/a.yaml": configMap("edge", "1")})
	authority := createScaledSecrets(t, own)
	nats := node.startNATS(scaled.pods["sluice-nats"], node.start, natsBinary(t))
	watcher := &scaled.pods["sluice-watch"].Spec.Containers[0]
	watcher.Args = append(watcher.Args, "--helm")
	servers := map[string]*program.Server{}
	for _, role := range []string{"watch", "fetch", "render", "apply", "health"} {
		servers[role] = node.startPod(team, scaled.pods["sluice-"+role], nats...)
	}

	t.Log("the roles' rights are enough to apply as a tenant, and to repair drift")
	team.create("{apiVersion: v1, kind: Secret, metadata: {name: vars, namespace: NS}, stringData: {value: from-a-secret}}")
	team.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant, namespace: NS}}")
	team.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant, namespace: NS},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: tenant, namespace: NS}]}`)
	team.create(kustomization("app", "wait: true", "serviceAccountName: tenant", "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}",
		"decryption: {provider: sops, secretRef: {name: vars}}"))
	team.awaitReady("app")
	drifted := team.configMap("a")
	team.patch(drifted, "data: {value: edited}")
	team.await(drifted, func() bool { return drifted.Data["value"] == "from-a-secret" })

	t.Log("they are enough for the life of a release too, with --helm on the watcher alone")
	team.serveCharts(shop("1.0.0", nil))
	team.create(helmRelease("chart", "serviceAccountName: tenant"))
	chart := team.awaitRelease("chart", 1)
	team.scrapeTarget(servers["watch"]).shows(`gotk_reconcile_condition{kind="HelmRelease",name="chart",namespace="NS",status="True",type="Ready"} 1`)
	team.remove(chart)

	t.Log("the backup's job needs no key")
	_, err := node.start(scaled.job, binary, nats...).AwaitLine("which a backup does not hold")
	must(t, err)

	t.Log("the autoscalers' queues are exported")
	for _, object := range scaled.objects {
		if autoscaler, ok := object.(*autoscalingv2.HorizontalPodAutoscaler); ok {
			metric := autoscaler.Spec.Metrics[0].External.Metric
			for _, stage := range metric.Selector.MatchExpressions[0].Values {
				team.scrapeTarget(servers["watch"]).shows(fmt.Sprintf("%s{stage=%q} 0", metric.Name, stage))
			}
		}
	}

	t.Log("a standby exports queues and no objects, and then takes over")
	servers["standby"] = node.startPod(team, scaled.pods["sluice-watch"], nats...)
	require.NotContains(t, team.scrapeTarget(servers["standby"]).shows(`sluice_queue_depth{stage="build"} 0`), "gotk_")
	must(t, servers["watch"].Stop(syscall.SIGTERM))
	team.scrapeTarget(servers["standby"]).shows(`gotk_suspend_status{kind="Kustomization",name="app",namespace="NS"} 0`)
	require.True(t, team.exists(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: overlayNamespace, Name: "sluice"}}))
	team.remove(team.kustomization("app"))
	team.wantConfigMaps()

	t.Log("an agent applies for a Fleet")
	key := rand.Text() + rand.Text()
	createOverlaySecret(t, own, "sluice-agent", map[string]string{
		"cluster": "fleets/edge", "key": key, "url": "tls://" + nats[1], "ca.crt": authority, "user": "agent-fleets-edge", "password": "passwordOfAGENT",
	})
	servers["agent"] = node.start(own.applyOverlay(t, "agent").pods["sluice-agent"], binary)
	fleets := *team
	fleets.namespace = "fleets" // as permissions.conf has it
	fleets.create("{apiVersion: v1, kind: Namespace, metadata: {name: NS}}")
	fleets.addClusterSecret("edge", map[string][]byte{"key": []byte(key)}, fleet.AgentLabel+"=true")
	fleets.create(strings.NewReplacer("./app", "./edge", "name: repo", "name: repo, namespace: "+team.namespace).Replace(fleetOf([]string{"edge"})))
	fleets.remove(fleets.awaitFleet(fleet.Complete, "edge=Healthy"))
	team.wantConfigMaps("edge=1")

	for role, server := range servers {
		require.NotRegexp(t, `(?i)forbidden|permissions violation`, strings.Join(server.Log(), "\n"), role)
	}
	for _, denied := range []struct{ role, verb, resource string }{
		{"watch", "create", "pods"}, {"watch", "patch", "secrets"}, {"health", "patch", "configmaps"},
		{"fetch", "list", "secrets"}, {"fetch", "get", "configmaps"}, {"fetch", "impersonate", "serviceaccounts"}, {"render", "get", "secrets"},
	} {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + overlayNamespace + ":sluice-" + denied.role,
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: team.namespace, Verb: denied.verb, Resource: denied.resource},
		}}
		must(t, own.Client.Create(t.Context(), review))
		require.False(t, review.Status.Allowed, denied)
	}
}

func createOverlaySecret(t *testing.T, c *cluster, name string, data map[string]string) {
	t.Helper()
	must(t, c.Client.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: overlayNamespace, Name: name}, StringData: data}))
}

// createScaledSecrets follows docs/start/install.md, and returns the certificate.
func createScaledSecrets(t *testing.T, c *cluster) string {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(24 * time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))
	createOverlaySecret(t, c, "sluice-nats-tls", map[string]string{
		"ca.crt": certificate, "tls.crt": certificate, "tls.key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	})
	createOverlaySecret(t, c, "sluice-key", map[string]string{"key": rand.Text() + rand.Text()})
	passwords := map[string]string{}
	for _, user := range []string{"WATCHER", "WORKER", "READER", "ADMIN", "AGENT", "PLUGIN"} {
		passwords["NATS_"+user+"_PASSWORD"] = "passwordOf" + user
	}
	createOverlaySecret(t, c, "sluice-nats-passwords", passwords)
	return certificate
}

// natsBinary returns the path of a nats-server.
func natsBinary(t *testing.T) string {
	t.Helper()
	found, err := natscluster.Binary(t.Context())
	must(t, err)
	return found
}

// starter runs a pod from a binary or an image. Each pair of addresses moves one of the pod's to loopback.
type starter func(pod *corev1.Pod, from string, addresses ...string) *program.Server

// startNATS runs the three pods of the StatefulSet, and returns pairs of their addresses in a cluster and here.
func (k kubelet) startNATS(template *corev1.Pod, start starter, from string) (addresses []string) {
	k.t.Helper()
	const replicas = 3
	var held []net.Listener
	for i := range replicas {
		for _, port := range []int{4222, 6222, 8222} {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			must(k.t, err)
			held = append(held, listener)
			addresses = append(addresses, fmt.Sprintf("sluice-nats-%d.sluice-nats:%d", i, port), listener.Addr().String())
		}
	}
	var servers []*program.Server
	for i := range replicas {
		pod, own := template.DeepCopy(), held[3*i:3*i+3]
		pod.Name += fmt.Sprint("-", i)
		listening := []string{"0.0.0.0:4222", own[0].Addr().String(), "0.0.0.0:6222", own[1].Addr().String(), "0.0.0.0:8222", own[2].Addr().String()}
		for _, listener := range own {
			must(k.t, listener.Close())
		}
		servers = append(servers, start(pod, from, append(listening, addresses...)...))
	}
	container := template.Spec.Containers[0]
	for i, server := range servers {
		_, err := server.AwaitLine("Server is ready")
		must(k.t, err)
		for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
			awaitProbe(k.t, "http://"+held[3*i+2].Addr().String()+probe.HTTPGet.Path, http.StatusOK)
		}
	}
	return addresses
}

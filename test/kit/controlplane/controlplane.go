// Package controlplane runs a real kube-apiserver and etcd on loopback or, with
// the build tag "containers", k3s in a container. It has no controllers and no
// nodes: a test plays their part where it needs one.
package controlplane

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/api/fleet"
)

// ControlPlane is a running cluster, and an administrator's access to it.
type ControlPlane struct {
	Config *rest.Config
	// Client knows Kubernetes' types and those that Sluice serves.
	Client client.WithWatch
	// Kubeconfig is the path of a file with the same access as Config.
	Kubeconfig string

	environment *envtest.Environment
	stop        func() error
}

// discardLogs acts once: clusters start side by side, and calls of SetLogger race.
var discardLogs = sync.OnceFunc(func() { log.SetLogger(logr.Discard()) })

// Start runs a cluster, and writes a kubeconfig to dir.
func Start(dir string) (*ControlPlane, error) {
	discardLogs()
	environment, stop, err := newEnvironment()
	if err != nil {
		return nil, err
	}
	plane := &ControlPlane{Kubeconfig: filepath.Join(dir, "kubeconfig"), environment: environment, stop: stop}
	plane.Config, err = environment.Start()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting the control plane: %w", err), stop())
	}
	if err := plane.connect(); err != nil {
		return nil, errors.Join(err, stop())
	}
	return plane, nil
}

// Stop ends the cluster and removes its data.
func (p *ControlPlane) Stop() error { return p.stop() }

func (p *ControlPlane) connect() (err error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), sourcev1.AddToScheme(scheme), api.AddToScheme(scheme), fleet.AddToScheme(scheme), changepolicy.AddToScheme(scheme)); err != nil {
		return err
	}
	p.Client, err = client.NewWithWatch(p.Config, client.Options{Scheme: scheme})
	if err != nil {
		return err
	}
	return os.WriteFile(p.Kubeconfig, p.environment.KubeConfig, 0o600)
}

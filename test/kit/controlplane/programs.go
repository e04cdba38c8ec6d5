//go:build !containers

package controlplane

import (
	"errors"
	"os"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// newEnvironment prepares the programs in $KUBEBUILDER_ASSETS.
func newEnvironment() (_ *envtest.Environment, stop func() error, _ error) {
	if os.Getenv("KUBEBUILDER_ASSETS") == "" {
		return nil, nil, errors.New("KUBEBUILDER_ASSETS must name a folder with kube-apiserver and etcd: make test and make demo set it")
	}
	environment := &envtest.Environment{
		UseExistingCluster:       new(false), // whatever $USE_EXISTING_CLUSTER says
		ControlPlaneStartTimeout: 2 * time.Minute,
		ControlPlaneStopTimeout:  time.Minute,
	}
	// envtest turns off the ServiceAccount admission that every real cluster has.
	environment.ControlPlane.GetAPIServer().Configure().Disable("disable-admission-plugins")
	return environment, environment.Stop, nil
}

//go:build containers

package controlplane

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/modules/k3s"
	"github.com/testcontainers/testcontainers-go/wait"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

const k3sImage = "rancher/k3s:v1.34.3-k3s1"

// newEnvironment starts k3s with little but its API server: a controller would
// overwrite the statuses that tests write.
func newEnvironment() (_ *envtest.Environment, stop func() error, err error) {
	ctx := context.Background()
	container, err := k3s.Run(ctx, k3sImage,
		testcontainers.WithCmdArgs("--disable-agent", "--disable-controller-manager", "--disable-scheduler", "--disable-cloud-controller",
			"--disable=coredns,servicelb,local-storage,metrics-server", "--egress-selector-mode=disabled"),
		// The module waits for a line of the controller manager's.
		testcontainers.WithWaitStrategyAndDeadline(2*time.Minute, wait.ForExec([]string{"kubectl", "get", "--raw", "/readyz"})))
	stop = func() error { return testcontainers.TerminateContainer(container) }
	environment := &envtest.Environment{UseExistingCluster: new(true)}
	if err == nil {
		environment.KubeConfig, err = container.GetKubeConfig(ctx)
	}
	if err == nil {
		environment.Config, err = clientcmd.RESTConfigFromKubeConfig(environment.KubeConfig)
	}
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("starting k3s: %w", err), stop())
	}
	environment.Config.QPS = -1
	return environment, stop, nil
}

package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/kube"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/workers"
	"github.com/sluice-gitops/sluice/internal/remote/agent"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// connectionCheckInterval is how often an agent logs that it cannot reach NATS.
const connectionCheckInterval = 10 * time.Second

type agentOptions struct {
	natsURL, cluster, keyFile string
	serviceAccount            string
	logLevel                  logLevelFlag
	nats                      natsFlags
	apply                     applyFlags
}

func newAgentCommand() *cobra.Command {
	var options agentOptions
	command := &cobra.Command{
		Use:   "agent",
		Short: "Apply a Fleet's objects in the cluster of $KUBECONFIG, for a hub that cannot reach it",
		Long: `Run the apply and health stages for one cluster of a Fleet. The agent connects out
to NATS. It receives that cluster's rendered objects, and can read nothing else. It
also passes on the hub's requests for the drift watch and for live patches.`,
		Example: `  sluice agent --nats tls://nats.example.com:4222 --cluster fleets/edge-1 --key-file /etc/sluice/key`,
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			logger, err := options.logLevel.logger(command.ErrOrStderr())
			if err != nil {
				return err
			}
			return options.run(command.Context(), logger)
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.natsURL, "nats", "", "connect to the hub's NATS servers at `URL`")
	flags.StringVar(&options.cluster, "cluster", "", "work for the cluster that the hub knows as `NAMESPACE/NAME`")
	flags.StringVar(&options.keyFile, "key-file", "", "read this cluster's key, which is also in its Secret on the hub, from `FILE`")
	flags.StringVar(&options.serviceAccount, "default-service-account", "", "impersonate the ServiceAccount `NAME` if a Fleet names none")
	options.logLevel.register(flags)
	options.nats.register(flags)
	options.apply.register(flags)
	return command
}

func (o *agentOptions) run(ctx context.Context, logger *zap.Logger) error {
	namespace, name, _ := strings.Cut(o.cluster, "/")
	if o.natsURL == "" || o.keyFile == "" || namespace == "" || name == "" {
		return usagef("an agent needs --nats URL, --cluster NAMESPACE/NAME and --key-file FILE")
	}
	if err := o.nats.check(o.natsURL); err != nil {
		return err
	}
	access, err := o.nats.option()
	if err != nil {
		return err
	}
	key, err := os.ReadFile(o.keyFile)
	if err != nil {
		return fmt.Errorf("reading the agent's key: %w", err)
	}
	config, _, err := kube.Connect()
	if err != nil {
		return err
	}
	targets, err := target.NewResolver(config, target.Options{Agent: true, DefaultServiceAccount: o.serviceAccount})
	if err != nil {
		return err
	}
	address := agent.Address{Namespace: namespace, Cluster: name}
	report := func(err error) { logger.Warn("NATS connection error", zap.Error(err)) }
	line, err := bus.Dial(o.natsURL, address.Inbound()+".inbox", access, bus.Reporting(report))
	if err != nil {
		return badURLAsUsageError(err)
	}
	defer line.Close()
	go wait.UntilWithContext(ctx, func(context.Context) {
		if err := line.ConnErr(); err != nil {
			logger.Warn("cannot reach the hub", zap.Error(err))
		}
	}, connectionCheckInterval)
	logger.Info("waiting for work", zap.String("subjects", address.Inbound()+".>"))
	stage := workers.ForAgent(workers.Cluster{Targets: targets, Namespace: kube.RuntimeNamespace(), Apply: o.apply.ApplyOptions})
	return agent.Agent{Address: address, Key: key, Logger: logger, Stage: stage, Targets: targets}.Run(ctx, line)
}

package cli

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/stages"
)

// parseFleetClusters reads the values of --fleet-cluster.
func parseFleetClusters(values []string) (clusters []preview.FleetCluster, err error) {
	for _, value := range values {
		var cluster preview.FleetCluster
		var pairs string
		cluster.Name, pairs, _ = strings.Cut(value, ",")
		if cluster.Labels, err = labels.ConvertSelectorToLabelsMap(pairs); err != nil || len(validation.IsDNS1123Subdomain(cluster.Name)) > 0 {
			return nil, usagef("--fleet-cluster %s: want a cluster's name and then any labels, as in tokyo,region=asia", value)
		}
		if slices.ContainsFunc(clusters, func(other preview.FleetCluster) bool { return other.Name == cluster.Name }) {
			return nil, usagef("--fleet-cluster %s comes twice", cluster.Name)
		}
		clusters = append(clusters, cluster)
	}
	return clusters, nil
}

// requireMembers keeps a misspelt cluster from passing as one with nothing wrong.
func (s *session) requireMembers() error {
	if slices.ContainsFunc(s.Runs, func(run *findings.RunReport) bool { return run.Error != "" }) {
		return nil // that may be why, and is reported
	}
	for _, cluster := range s.options.FleetClusters {
		if slices.ContainsFunc(s.Runs, func(run *findings.RunReport) bool { return run.Run.FleetCluster() == cluster.Name }) {
			continue
		}
		s.printNotes(stages.FleetUnrendered, stages.ClusterAssumed, stages.RunSkipped)
		return fmt.Errorf("no Fleet in %s selects the cluster %s", s.options.Path, cluster.Name)
	}
	return nil
}

func (s *session) printNotes(codes ...stages.Code) {
	for _, finding := range gather(s.Report) {
		if slices.Contains(codes, finding.Code) {
			s.console.stderr.finding(finding.Finding)
		}
	}
}

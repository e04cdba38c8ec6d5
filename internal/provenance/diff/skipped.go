package diff

import "github.com/sluice-gitops/sluice/stages/kit/kubeobj"

// markSkipped notes that a marker keeps the difference from the cluster.
func (d *Difference) markSkipped(marker kubeobj.Marker) {
	d.SkippedBy = marker
	d.Versions = nil
	why := "it is marked " + string(marker) + ", so it is not applied"
	if marker == kubeobj.SSAIfNotPresent {
		why += " where it exists"
	}
	if d.Cause != "" {
		why = d.Cause + "; " + why
	}
	d.Cause = why
}

package preview

import (
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// dropVerification removes spec.verify from a source.
func dropVerification(source sourcespec.Source) {
	switch {
	case source.Git != nil:
		source.Git.Spec.Verification = nil
	case source.OCI != nil:
		source.OCI.Spec.Verify = nil
	case source.Chart != nil:
		source.Chart.Spec.Verify = nil
	}
}

// dropKeylessVerification removes a spec.verify that is not by cosign with a key. It says why, or returns "".
func dropKeylessVerification(source sourcespec.Source) (reason string) {
	var provider string
	var isKeyless bool
	switch {
	case source.OCI != nil && source.OCI.Spec.Verify != nil:
		verify := source.OCI.Spec.Verify
		provider = verify.Provider
		isKeyless = verify.SecretRef == nil
	case source.Chart != nil && source.Chart.Spec.Verify != nil:
		verify := source.Chart.Spec.Verify
		provider = verify.Provider
		isKeyless = verify.SecretRef == nil
	}
	switch {
	case provider != "" && provider != "cosign":
		reason = "Sluice cannot verify a signature of " + provider
	case isKeyless:
		reason = "a keyless signature is verified only in a cluster"
	default:
		return ""
	}
	dropVerification(source)
	return reason
}

// dropCloudLogin makes a source generic, so that a public one can be fetched. It returns the former provider, or "".
func dropCloudLogin(source sourcespec.Source) (former string) {
	var provider *string
	switch {
	case source.Git != nil:
		provider = &source.Git.Spec.Provider
	case source.OCI != nil:
		provider = &source.OCI.Spec.Provider
	case source.HelmRepository != nil && source.HelmRepository.Spec.SecretRef == nil:
		provider = &source.HelmRepository.Spec.Provider
	case source.Chart != nil && source.Chart.Repository != nil:
		return dropCloudLogin(sourcespec.Source{HelmRepository: source.Chart.Repository})
	case source.Bucket != nil && source.Bucket.Spec.SecretRef == nil && source.Bucket.Spec.Provider != sourcev1.BucketProviderAzure: // Azure has no S3
		provider = &source.Bucket.Spec.Provider
	}
	if provider == nil || *provider == "" || *provider == sourcev1.GenericOCIProvider {
		return ""
	}
	former = *provider
	if former == sourcev1.GitProviderGitHub {
		source.Git.Spec.SecretRef = nil // it holds the app's key, and no login
	}
	*provider = sourcev1.GenericOCIProvider
	return former
}

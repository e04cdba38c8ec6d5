// Package fetch is the stage that resolves a source to an immutable tree, stored by digest.
//
// Start at [Stage.Run]. Each kind of source has a package below this one, and an entry in the table in kinds.go.
// Such a package only lists the source's files: Secrets, limits, caching and storing are shared, under internal.
package fetch

import (
	"context"
	"errors"
	"reflect"
	"sync"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch/git"
	"github.com/sluice-gitops/sluice/stages/fetch/helm"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/internal/cosign"
	"github.com/sluice-gitops/sluice/stages/internal/kustomize"
	"github.com/sluice-gitops/sluice/stages/kit/cloud"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// SSHAlgorithms restrict Git's connections over SSH.
type SSHAlgorithms = session.SSHAlgorithms

// Stage is the fetch stage. It remembers recent fetches, so use one for all jobs.
type Stage struct {
	// Folders allows sources on this machine's disk.
	Folders bool
	// UserCredentials allows the credentials in the user's home: Docker's configuration and, for remote bases, SSH
	// keys. A worker that serves tenants must not set it.
	UserCredentials bool
	// KeepIndexes downloads each chart repository's index only once. It suits a stage that lives for one command.
	KeepIndexes bool
	// CacheDir, if set, is a folder that keeps what is fetched for later processes.
	CacheDir string
	// Secrets returns the data of a Secret. It is nil where there is no cluster.
	Secrets func(ctx context.Context, namespace, name string) (map[string][]byte, error)
	// PullSecrets returns the names in a ServiceAccount's imagePullSecrets. It is
	// nil where there is no cluster.
	PullSecrets func(ctx context.Context, namespace, serviceAccount string) ([]string, error)
	// SSH restricts Git's connections.
	SSH SSHAlgorithms
	// Cloud gets the tokens of GitHub Apps, and of the cloud identities that Identities allows. It is nil where there is no cluster.
	Cloud      *cloud.Logins
	Identities cloud.Rule

	sigstore   cosign.PublicRoot
	cache      session.Cache
	openDisk   sync.Once
	disk       *session.Disk
	git        git.Client
	helm       helm.Client
	prefetcher kustomize.Prefetcher
}

// Run reads [stages.SourceSlot], and fills [stages.TreeSlot] and [stages.SourceDetailsSlot].
// In the run of a Kustomization, it also fills [stages.RemotesSlot], unless the run started with that.
func (s *Stage) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	source, err := stages.SourceSlot.Get(ctx, job.Payloads)
	if err != nil {
		return stages.Result{}, err
	}
	result, err := s.fetchSource(ctx, job.Payloads, source)
	if err == nil && job.Kind == helmv2.HelmReleaseKind {
		return result, helm.CheckLimits(ctx, s.newSession(job.Payloads))
	}
	if err != nil || stages.SpecSlot.Digest(job.Payloads) == "" || stages.RemotesSlot.IsSet(job.Payloads) {
		return result, err
	}
	pinned, err := s.prefetcher.Pin(ctx, job.Payloads, remoteFetcher{s, job})
	if len(pinned.Pins) > 0 {
		result.Summary += ", " + phrase.Count(len(pinned.Pins), "remote", "remotes") + " pinned"
	}
	return result, err
}

func (s *Stage) fetchSource(ctx context.Context, payloads *stages.Payloads, source sourcespec.Source) (stages.Result, error) {
	if source.Artifact != nil {
		stages.TreeSlot.Refer(payloads, source.Artifact.Tree)
		return stages.Result{Revision: source.Artifact.Revision, Summary: "fetched by the source's run"}, nil
	}
	current := s.newSession(payloads)
	defer current.Close()
	tree, err := s.dispatch(ctx, current, source)
	if err != nil {
		err = current.RedactError(err)
		tree.Details = verificationDetails(source, err)
	}
	if !reflect.ValueOf(tree.Details).IsZero() {
		if err := stages.SourceDetailsSlot.Put(ctx, payloads, tree.Details); err != nil {
			return stages.Result{}, err
		}
	}
	if err != nil {
		return stages.Result{}, err
	}
	stages.TreeSlot.Refer(payloads, tree.Digest)
	return stages.Result{Revision: tree.Revision, Summary: tree.Summary()}, nil
}

func (s *Stage) newSession(payloads *stages.Payloads) *session.Session {
	s.openDisk.Do(func() { s.disk = session.NewDisk(s.CacheDir) })
	return &session.Session{
		Disk:            s.disk,
		Payloads:        payloads,
		Cache:           &s.cache,
		Folders:         s.Folders,
		UserCredentials: s.UserCredentials,
		KeepIndexes:     s.KeepIndexes,
		Secrets:         s.Secrets,
		PullSecrets:     s.PullSecrets,
		SSH:             s.SSH,
		Cloud:           s.Cloud,
		Identities:      s.Identities,
		Sigstore:        &s.sigstore,
	}
}

// verificationDetails returns the details of a fetch that failed, which are empty unless spec.verify failed it.
func verificationDetails(source sourcespec.Source, err error) (details sourcespec.SourceDetails) {
	failed, ok := errors.AsType[*stages.Failure](err)
	if !ok {
		return details
	}
	switch failed.Reason {
	case sourcev1.VerificationError, sourcespec.ChartVerificationReason,
		failure.VerificationModeReason, failure.UnsignedTagReason, failure.TagSignatureReason, failure.CommitSignatureReason:
		details.Verification.Message = err.Error()
		if source.Git != nil {
			details.Verification.Mode = source.Git.Spec.Verification.GetMode()
		}
	}
	return details
}

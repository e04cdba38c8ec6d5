package release

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"helm.sh/helm/v4/pkg/release"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
)

// store is Helm's records of one release, and the driver through which Helm's actions write them.
type store struct {
	driver.Driver
	listing   *listing
	namespace string
	name      string
	// revisions are the records as they were last read, oldest first.
	revisions []*revision

	// nextMetadata is for the next revision that Helm creates.
	nextMetadata revisionMetadata
	// created is the number of the revision that Helm has created, or 0.
	created int
	// remover is the UID of the HelmRelease whose remediation uninstalls the release.
	remover string
	// readOnly drops Helm's updates.
	readOnly bool
	// hook is the last hook that Helm has started.
	hook releasev1.Hook
	// deleteErrors are the errors of Helm's last delete.
	deleteErrors []error
}

func (c *connection) openStore(namespace, name string) (*store, error) {
	records := &listing{SecretInterface: c.core.Secrets(namespace), writes: &c.writes}
	secrets := driver.NewSecrets(records)
	secrets.SetLogger(slog.DiscardHandler)
	s := &store{Driver: secrets, listing: records, namespace: namespace, name: name}
	return s, s.read()
}

func (r *reconciliation) open(namespace, name string) (*store, error) {
	records, err := r.cluster.openStore(namespace, name)
	r.opened = append(r.opened, records)
	return records, err
}

func (r *reconciliation) openDesired() (err error) {
	r.store, err = r.open(r.object.GetStorageNamespace(), r.desired.Name)
	return err
}

func (s *store) storage() *storage.Storage {
	records := storage.Init(s)
	records.SetLogger(slog.DiscardHandler)
	return records
}

func (s *store) read() error {
	s.listing.forget()
	history, err := s.storage().History(s.name)
	if err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
		return fmt.Errorf("reading Helm's records of %s in the namespace %s: %w", s.name, s.namespace, err)
	}
	s.revisions = nil
	for _, record := range history {
		stored := asRevision(record)
		if stored == nil || stored.Info == nil || stored.Chart == nil || stored.Chart.Metadata == nil {
			s.revisions = nil
			return fmt.Errorf("one of Helm's records of %s in the namespace %s lacks its status or its chart", s.name, s.namespace)
		}
		s.revisions = append(s.revisions, stored)
	}
	slices.SortFunc(s.revisions, func(a, b *revision) int { return a.Version - b.Version })
	return nil
}

func asRevision(record release.Releaser) *revision {
	stored, _ := record.(*releasev1.Release)
	return (*revision)(stored)
}

// last returns the newest revision, or nil if there is none.
func (s *store) last() *revision {
	if len(s.revisions) == 0 {
		return nil
	}
	return s.revisions[len(s.revisions)-1]
}

// current returns the revision that Helm's upgrade starts from: the deployed one, or else the newest.
func (s *store) current() *revision {
	for _, stored := range slices.Backward(s.revisions) {
		if stored.is(common.StatusDeployed) {
			return stored
		}
	}
	return s.last()
}

// sinceLastSuccess returns the revisions after the newest that was deployed or uninstalled.
func (s *store) sinceLastSuccess() []*revision {
	for i, stored := range slices.Backward(s.revisions) {
		if stored.succeeded() || stored.is(common.StatusUninstalled) {
			return s.revisions[i+1:]
		}
	}
	return s.revisions
}

// get returns the revision with a number, or nil if there is none.
func (s *store) get(version int) *revision {
	if i := slices.IndexFunc(s.revisions, func(r *revision) bool { return r.Version == version }); i >= 0 {
		return s.revisions[i]
	}
	return nil
}

// write replaces a record, and reads them all again.
func (s *store) write(changed *revision) error {
	if err := s.storage().Update((*releasev1.Release)(changed)); err != nil {
		return errors.Join(fmt.Errorf("writing Helm's record of %s, revision %d: %w", s.name, changed.Version, err), s.read())
	}
	return s.read()
}

// Create implements [driver.Driver].
func (s *store) Create(key string, record release.Releaser) error {
	created := asRevision(record)
	created.setMetadata(s.nextMetadata)
	// The Helm in helm-controller drops this field as it reads, so it would work out another digest.
	created.Info.RollbackRevision = 0
	err := s.Driver.Create(key, record)
	if err == nil {
		s.created = created.Version
	}
	return err
}

// Update implements [driver.Driver]. Helm calls it before each hook.
func (s *store) Update(key string, record release.Releaser) error {
	for _, hook := range asRevision(record).Hooks {
		if hook.LastRun.Phase == releasev1.HookPhaseRunning && hook.LastRun.StartedAt.After(s.hook.LastRun.StartedAt) {
			s.hook = *hook
		}
	}
	if s.readOnly {
		return nil
	}
	if updated := asRevision(record); s.remover != "" && updated.is(common.StatusUninstalling) {
		updated.setRemover(s.remover)
	}
	return s.Driver.Update(key, record)
}

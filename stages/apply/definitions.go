package apply

// An object needs its Namespace and its CRD. This file tells when one of those is missing or is being deleted.

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling/engine"
	"github.com/fluxcd/cli-utils/pkg/kstatus/polling/event"
	"github.com/fluxcd/cli-utils/pkg/kstatus/polling/statusreaders"
	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/fluxcd/cli-utils/pkg/object"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"

	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

var errDefinitionDeleted = errors.New("is being deleted, and will be created again once it has gone")

// definitionReader reads the Namespaces, CRDs and classes that ssa waits for. One that is deleted will never be
// ready, so it counts as failed, which ends the wait.
type definitionReader struct {
	engine.StatusReader
	// deleted is the name of such an object.
	deleted atomic.Pointer[string]
}

func newDefinitionReader(mapper apimeta.RESTMapper) *definitionReader {
	return &definitionReader{StatusReader: statusreaders.NewGenericStatusReader(mapper, status.Compute)}
}

func (r *definitionReader) ReadStatus(ctx context.Context, cluster engine.ClusterReader, id object.ObjMetadata) (*event.ResourceStatus, error) {
	read, err := r.StatusReader.ReadStatus(ctx, cluster, id)
	if err != nil {
		return read, err
	}
	if read.Status == status.TerminatingStatus || read.Status == status.NotFoundStatus {
		r.deleted.Store(new(kubeobj.NameOfID(id)))
		read.Status = status.FailedStatus
	}
	return read, nil
}

// explain replaces the error of a wait that a deleted definition has ended.
func (r *definitionReader) explain(err error) error {
	if name := r.deleted.Load(); name != nil && err != nil {
		return fmt.Errorf("%s %w", *name, errDefinitionDeleted)
	}
	return err
}

// lacksDefinition reports whether an apply has failed for a Namespace or a CRD that is missing or is being deleted.
func lacksDefinition(err error) bool {
	if err == nil {
		return false
	}
	missing := apierrors.IsNotFound(err) || apimeta.IsNoMatchError(err)
	crdTerminating := strings.Contains(err.Error(), "custom resource definition is terminating") // it has no cause of its own
	return missing || crdTerminating || errors.Is(err, errDefinitionDeleted) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

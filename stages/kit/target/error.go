package target

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Error says why a spec gives no target. Its text holds no credential.
type Error struct {
	// Field is the field of the spec that is at fault.
	Field string
	Cause string
	// Gone is set if the field names an object that does not exist.
	Gone bool
}

func (e *Error) Error() string { return e.Field + ": " + e.Cause }

func fieldError(field, format string, args ...any) error {
	return &Error{Field: field, Cause: fmt.Sprintf(format, args...)}
}

func checkName(field, name string) error {
	if faults := validation.IsDNS1123Subdomain(name); len(faults) > 0 {
		return fieldError(field, "%q is no valid name: %s", name, strings.Join(faults, "; "))
	}
	return nil
}

// read gets an object that field names, with Sluice's own rights.
func (r *Resolver) read(ctx context.Context, field string, name client.ObjectKey, object client.Object) error {
	if err := checkName(field, name.Name); err != nil {
		return err
	}
	err := r.own.Client.Get(ctx, name, object)
	if apierrors.IsNotFound(err) {
		return &Error{Field: field, Cause: err.Error(), Gone: true}
	}
	return err
}

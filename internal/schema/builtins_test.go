package schema

import (
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
)

func TestCatalogsShareTheSchemasOfBuiltInKinds(t *testing.T) {
	kind := appsv1.SchemeGroupVersion.WithKind("Deployment")
	require.Same(t, New("").kubernetes.schemaOf(kind).root, New("1.30.0").kubernetes.schemaOf(kind).root)
}

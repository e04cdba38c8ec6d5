package web

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/test/kit/controlplane"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

func TestStrangersCannotLockOutWhoeverHasSignedIn(t *testing.T) {
	suite.NeedsPrograms(t)
	plane, err := controlplane.Start(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, plane.Stop()) })
	account, request := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "viewer"}}, &authenticationv1.TokenRequest{}
	require.NoError(t, plane.Client.Create(t.Context(), account))
	require.NoError(t, plane.Client.SubResource("token").Create(t.Context(), account, request))
	guard := NewGuard(plane.Client)
	guard.reviews = rate.NewLimiter(0, 2)

	viewer, err := guard.userOf(t.Context(), request.Status.Token)
	require.NoError(t, err)
	for _, guess := range []struct {
		token  string
		status int
	}{{"first", http.StatusUnauthorized}, {"second", http.StatusTooManyRequests}} {
		var refused statusError
		_, err := guard.userOf(t.Context(), guess.token)
		require.ErrorAs(t, err, &refused)
		require.Equal(t, guess.status, refused.status)
	}

	viewer.reviewed = time.Now().Add(-2 * trustFor)
	guard.users.Add(viewer.token, viewer, rememberFor)
	again, err := guard.userOf(t.Context(), request.Status.Token)
	require.NoError(t, err)
	require.True(t, again.reviewed.After(viewer.reviewed), "the cluster was asked again")
}

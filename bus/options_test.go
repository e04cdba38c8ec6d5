package bus_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
)

func identity(t *testing.T, role nkeys.PrefixByte) (nkeys.KeyPair, string) {
	t.Helper()
	pair, err := nkeys.CreatePair(role)
	require.NoError(t, err)
	public, err := pair.PublicKey()
	require.NoError(t, err)
	return pair, public
}

func TestACredsFileLogsIn(t *testing.T) {
	operator, operatorID := identity(t, nkeys.PrefixByteOperator)
	account, accountID := identity(t, nkeys.PrefixByteAccount)
	_, systemID := identity(t, nkeys.PrefixByteAccount)
	user, userID := identity(t, nkeys.PrefixByteUser)
	accounts, claims := &server.MemAccResolver{}, jwt.NewAccountClaims(accountID)
	claims.Limits.DiskStorage = jwt.NoLimit
	for _, claims := range []*jwt.AccountClaims{claims, jwt.NewAccountClaims(systemID)} {
		signed, err := claims.Encode(operator)
		require.NoError(t, err)
		require.NoError(t, accounts.Store(claims.Subject, signed))
	}
	lone, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true,
		TrustedKeys: []string{operatorID}, AccountResolver: accounts, SystemAccount: systemID,
	})
	require.NoError(t, err)
	lone.Start()
	t.Cleanup(lone.Shutdown)
	require.True(t, lone.ReadyForConnections(time.Minute))

	signed, err := jwt.NewUserClaims(userID).Encode(account)
	require.NoError(t, err)
	seed, err := user.Seed()
	require.NoError(t, err)
	creds, err := jwt.FormatUserConfig(signed, seed)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "user.creds")
	require.NoError(t, os.WriteFile(file, creds, 0o600))

	_, err = bus.Connect(t.Context(), lone.ClientURL())
	require.ErrorContains(t, err, "Authorization Violation")
	appendFirst(t, connect(t, lone.ClientURL(), bus.WithAccess(bus.Access{CredsFile: file})), named("app"), "event")
}

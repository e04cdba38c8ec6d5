package telemetry

import (
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/assert"
)

func TestAddressesLoseTheirCredentials(t *testing.T) {
	for address, want := range map[string]string{
		"ssh://git@example.com:22/shop":           "ssh://example.com:22/shop",
		"https://token@example.com/shop?key=k#k":  "https://example.com/shop",
		"https://me:pass/word@example.com/shop":   "",
		"https://me:1234/word@example.com/shop":   "",
		"https://me:1234?word@example.com/shop":   "",
		"https://token#and-more@example.com/shop": "",
	} {
		assert.Equal(t, want, stateOf(&sourcev1.GitRepository{Spec: sourcev1.GitRepositorySpec{URL: address}}).url, address)
	}
	assert.Equal(t, "example.com:9000", stateOf(&sourcev1.Bucket{Spec: sourcev1.BucketSpec{Endpoint: "id:secret@example.com:9000"}}).endpoint)
}

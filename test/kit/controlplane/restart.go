package controlplane

import (
	"os"
	"path/filepath"
	"strings"
)

// Restart stops the API server, and starts it again on the same port and data,
// with each of flags, as name=value, from then on. An open watch delays the stop.
func (p *ControlPlane) Restart(flags ...string) error {
	server := p.environment.ControlPlane.GetAPIServer()
	// envtest removes a folder of certificates that it made, and clients trust these.
	kept := filepath.Join(filepath.Dir(p.Kubeconfig), "certificates")
	if server.CertDir != kept {
		if err := os.CopyFS(kept, os.DirFS(server.CertDir)); err != nil {
			return err
		}
	}
	if err := server.Stop(); err != nil {
		return err
	}
	for _, flag := range flags {
		name, value, _ := strings.Cut(flag, "=")
		server.Configure().Set(name, value)
	}
	server.CertDir = kept
	return server.Start()
}

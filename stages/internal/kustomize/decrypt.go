package kustomize

import (
	"fmt"
	"strings"

	"sigs.k8s.io/kustomize/api/ifc"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/encrypted"
)

// Decrypting wraps work so that open decrypts the files of secretGenerators and patches. With a nil
// open, those files are read unchanged.
func Decrypting(open stages.Opener, work func(*Render) error) func(*Render) error {
	return func(r *Render) error {
		r.open = open
		return work(r)
	}
}

func (r *Render) decrypt(file string, content []byte, format stages.Format) ([]byte, error) {
	if r.open == nil || !encrypted.Is(content, format) {
		return content, nil
	}
	r.decrypted++
	plain, err := r.open(stages.Encrypted{Content: content, From: format, To: format})
	if err != nil {
		return nil, fmt.Errorf("%s cannot be decrypted: %w", file, err)
	}
	return plain, nil
}

// decryptPatch returns the plain text of the step's file.
func (r *Render) decryptPatch(s *step, text string) (string, error) {
	plain, err := r.decrypt(s.File, []byte(text), encrypted.FormatOf(s.File))
	s.Decrypted = string(plain) != text
	return string(plain), err
}

// secretFormats returns the format of each file that a secretGenerator reads.
func secretFormats(args types.SecretArgs) map[string]stages.Format {
	formats := map[string]stages.Format{}
	for _, name := range args.EnvSources {
		formats[name] = encrypted.FormatOf(name)
		if formats[name] == stages.FormatBinary {
			formats[name] = stages.FormatDotenv
		}
	}
	for _, source := range args.FileSources {
		key, name, renamed := strings.Cut(source, "=")
		if !renamed {
			name = key
		}
		formats[name] = encrypted.FormatOf(key)
	}
	return formats
}

// secretFiles is the loader of a secretGenerator.
type secretFiles struct {
	ifc.Loader
	render  *Render
	formats map[string]stages.Format
}

func (f secretFiles) Load(name string) ([]byte, error) {
	content, err := f.Loader.Load(name)
	if err != nil {
		return nil, err
	}
	return f.render.decrypt(name, content, f.formats[name])
}

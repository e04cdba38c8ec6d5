package chartrepo

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"sigs.k8s.io/yaml"
)

// Files are a chart's files, by their path in the chart: Chart.yaml, templates/service.yaml.
type Files map[string]string

// New returns a chart of files, with a Chart.yaml of that name and version.
func New(name, version string, files Files) Files {
	all := Files{"Chart.yaml": fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n", name, version)}
	maps.Copy(all, files)
	return all
}

// Read returns the chart in a folder.
func Read(dir string) (Files, error) {
	files := Files{}
	folder := os.DirFS(dir)
	return files, fs.WalkDir(folder, ".", func(path string, item fs.DirEntry, err error) error {
		if err != nil || item.IsDir() {
			return err
		}
		content, err := fs.ReadFile(folder, path)
		files[path] = string(content)
		return err
	})
}

// Metadata returns what Chart.yaml says.
func (f Files) Metadata() (metadata chart.Metadata, err error) {
	if err := yaml.Unmarshal([]byte(f["Chart.yaml"]), &metadata); err != nil || metadata.Name == "" {
		return metadata, errors.Join(errors.New("Chart.yaml names no chart"), err)
	}
	return metadata, nil
}

// Package returns the chart's archive. Unlike helm package it checks nothing,
// so that a test can publish a broken chart.
func (f Files) Package() ([]byte, error) {
	metadata, err := f.Metadata()
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if err := archive.WriteHeader(&tar.Header{Name: metadata.Name + "/" + name, Mode: 0o644, Size: int64(len(f[name]))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write([]byte(f[name])); err != nil {
			return nil, err
		}
	}
	err = errors.Join(archive.Close(), compressed.Close())
	return packed.Bytes(), err
}

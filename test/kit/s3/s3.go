// Package s3 runs a real MinIO server on loopback.
package s3

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strings"
	"sync/atomic"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/sluice-gitops/sluice/test/kit/loopback"
)

// The keys of the server's administrator.
const (
	AccessKey = "administrator"
	SecretKey = "open-sesame"
)

// Server is MinIO behind two proxies, HTTP and HTTPS, that count downloads.
type Server struct {
	Plain, Secure loopback.Server
	// Client is the administrator's.
	Client *minio.Client

	process   *exec.Cmd
	downloads atomic.Int64
}

// Start runs minio with its data in dir, and returns once it serves.
func Start(ctx context.Context, dir string) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := listener.Addr().String()
	_ = listener.Close() // MinIO cannot choose a port by itself
	s := &Server{}
	s.Client, err = minio.New(address, &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, "")})
	if err == nil {
		err = s.run(ctx, dir, address)
	}
	if err != nil {
		return nil, fmt.Errorf("starting MinIO: %w", err)
	}
	backend := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	front := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && r.URL.RawQuery == "" {
			s.downloads.Add(1)
		}
		backend.ServeHTTP(w, r)
	})
	s.Plain = loopback.Serve(front, false, nil)
	s.Secure = loopback.Serve(front, true, nil)
	return s, nil
}

func (s *Server) run(ctx context.Context, dir, address string) (err error) {
	s.process, err = loopback.Command(ctx, dir, "minio", "server", "--address", address, "data")
	if err != nil {
		return err
	}
	s.process.Env = append(s.process.Env, "MINIO_ROOT_USER="+AccessKey, "MINIO_ROOT_PASSWORD="+SecretKey,
		"MINIO_BROWSER=off", "MINIO_UPDATE=off", "MINIO_CI_CD=on")
	output, err := s.process.StderrPipe()
	if err != nil {
		return err
	}
	s.process.Stdout = s.process.Stderr
	if err := s.process.Start(); err != nil {
		return err
	}
	var printed strings.Builder
	for lines := bufio.NewScanner(io.TeeReader(output, &printed)); lines.Scan(); {
		if strings.Contains(lines.Text(), "API: http://"+address) {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return nil
		}
	}
	return fmt.Errorf("%w: %s", s.process.Wait(), &printed)
}

// Close stops the server.
func (s *Server) Close() {
	s.Plain.Close()
	s.Secure.Close()
	_ = s.process.Process.Kill()
	_ = s.process.Wait()
}

// Put writes objects, by key, and makes the bucket if there is none.
func (s *Server) Put(ctx context.Context, bucket string, objects map[string]string) error {
	exists, err := s.Client.BucketExists(ctx, bucket)
	if err == nil && !exists {
		err = s.Client.MakeBucket(ctx, bucket, minio.MakeBucketOptions{})
	}
	for key, content := range objects {
		if err == nil {
			_, err = s.Client.PutObject(ctx, bucket, key, strings.NewReader(content), int64(len(content)), minio.PutObjectOptions{})
		}
	}
	return err
}

// Downloads counts the requests for objects so far. A listing is not one.
func (s *Server) Downloads() int { return int(s.downloads.Load()) }

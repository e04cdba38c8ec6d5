package archive

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"strconv"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// Handler serves the archive that find returns for a path, which has no leading
// slash. For a path that has none, find returns [fs.ErrNotExist].
func Handler(content stages.Content, find func(ctx context.Context, path string) (sourcespec.Archive, error)) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		found, err := find(ctx, strings.TrimPrefix(r.URL.Path, "/"))
		switch {
		case errors.Is(err, fs.ErrNotExist):
			http.NotFound(w, r)
			return
		case err != nil:
			http.Error(w, "the log is out of reach", http.StatusServiceUnavailable)
		default:
			// With its length declared, a body that an error cuts short fails the download.
			w.Header().Set("Content-Length", strconv.FormatInt(found.Size, 10))
			w.Header().Set("Content-Type", "application/gzip")
			if strings.HasSuffix(r.URL.Path, ".yaml") {
				w.Header().Set("Content-Type", "application/yaml")
			}
			if r.Method == http.MethodGet {
				err = write(ctx, w, found, content, nil)
			}
		}
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "cannot serve an artifact")
		}
	})
	return mux
}

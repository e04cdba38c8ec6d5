package sourcespec

import (
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
)

func externalKind() Kind {
	return Kind{
		Name:     sourcev1.ExternalArtifactKind,
		New:      func() Object { return &sourcev1.ExternalArtifact{} },
		External: true,
		view:     viewFor(func(*sourcev1.ExternalArtifact) View { return View{} }),
	}
}

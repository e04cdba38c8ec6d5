package kustomize

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// pinStandIn pins the file or the folder that the user has named for an entry, if there is one.
func (w *remoteWalk) pinStandIn(entry string) (found bool, _ error) {
	if content, isFile := w.standIns.Files[entry]; isFile {
		return true, w.pinFile(entry, Download{Name: redactURL(entry), Content: content})
	}
	repository, dir, isBase := parseBase(entry)
	for _, named := range slices.Backward(slices.Sorted(maps.Keys(w.standIns.BaseTrees))) { // a longer URL is more specific
		own, ownDir, _ := parseBase(named)
		within, isBelow := strings.CutPrefix(path.Clean("/"+dir)+"/", strings.TrimSuffix(path.Clean("/"+ownDir), "/")+"/")
		hasRef := own.Ref == "HEAD" || own.Ref == repository.Ref
		if !isBase || addressOf(own) != addressOf(repository) || !hasRef || !isBelow {
			continue
		}
		tree, err := stages.GetTree(w.ctx, w.content, w.standIns.BaseTrees[named])
		if err != nil {
			return true, err
		}
		name := "folder://" + path.Join(addressOf(own), ownDir) + "?ref=" + own.Ref
		w.tree.Mount(name, tree)
		w.tree.Remotes.Pins[name] = filetree.Artifact{Tree: w.standIns.BaseTrees[named]}
		w.tree.Remotes.Bases[entry] = filetree.JoinRemote(name, path.Clean(within))
		return true, nil
	}
	return false, nil
}

// addressOf is equal for the URLs of one repository, by any protocol.
func addressOf(repository Repository) string {
	address := strings.ToLower(repository.URL)
	if _, rest, hasScheme := strings.Cut(address, "://"); hasScheme {
		address = rest
	} else {
		address = strings.Replace(address, ":", "/", 1)
	}
	address = address[strings.LastIndex(address, "@")+1:]
	return strings.TrimSuffix(strings.TrimSuffix(address, "/"), ".git")
}

package release

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// aboutSecret matches how Helm and the API server name a Secret in an error.
var aboutSecret = regexp.MustCompile(`Kind=Secret\b|kind Secret\b|\bsecrets "|\bSecret/`)

// redact masks the run's secrets in text, and those in Helm's records, which a rollback, an uninstall or a dry run sends.
func (r *reconciliation) redact(text string) string {
	var data []string
	for _, records := range r.opened {
		for _, stored := range records.revisions {
			objects, _ := readObjects(stored.text()) // what cannot be parsed cannot be sent
			data = append(data, withoutPublicValues(objects, append(secretDataOf(objects), r.formerValues(stored)...))...)
		}
	}
	if aboutSecret.MatchString(text) {
		text = redact.WithoutDenial(text)
	}
	return r.redactor.WithDecrypted(data).Redact(text)
}

// formerValues returns a revision's values that the run does not have. Any of them may have come from a Secret.
func (r *reconciliation) formerValues(stored *revision) []string {
	former := sets.New(redact.ScalarsOf(stored.Config)...)
	if r.desired != nil {
		former.Delete(redact.ScalarsOf(r.desired.values)...)
	}
	return former.UnsortedList()
}

func secretDataOf(objects kubeobj.Objects) (data []string) {
	for _, object := range objects {
		data = append(data, redact.SecretData(object.Object)...)
	}
	return data
}

// withoutPublicValues leaves out a value that is also in the clear in a name, as a database's user often is.
func withoutPublicValues(objects kubeobj.Objects, values []string) []string {
	names := strings.Join(kubeobj.InventoryNames(objects.Inventory()), "\n")
	return slices.DeleteFunc(values, func(value string) bool { return strings.Contains(names, value) })
}

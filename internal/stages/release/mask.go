package release

import (
	"strings"

	"github.com/sluice-gitops/sluice/internal/stages"
)

// mask also knows the Secrets in Helm's records, which a rollback, an uninstall or a dry run sends.
func (r *reconciliation) mask(text string) string {
	var data []string
	for _, records := range r.opened {
		for _, stored := range records.revisions {
			objects, _ := readObjects(stored.text()) // what cannot be parsed cannot be sent
			data = append(data, secretDataOf(objects)...)
		}
	}
	return r.secrets.WithDecrypted(data).Redact(text)
}

// secretDataOf leaves out a value that is also in the clear in a name, as a database's user often is.
func secretDataOf(objects stages.Objects) (data []string) {
	names := strings.Join(stages.InventoryNames(objects.Inventory()), "\n")
	for _, object := range objects {
		for _, value := range stages.SecretData(object.Object) {
			if !strings.Contains(names, value) {
				data = append(data, value)
			}
		}
	}
	return data
}

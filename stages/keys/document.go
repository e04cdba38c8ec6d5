package keys

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/aes"
	"github.com/getsops/sops/v3/config"
	"github.com/getsops/sops/v3/logging"
	"github.com/getsops/sops/v3/stores/dotenv"
	"github.com/getsops/sops/v3/stores/ini"
	"github.com/getsops/sops/v3/stores/json"
	"github.com/getsops/sops/v3/stores/yaml"
	"github.com/sirupsen/logrus"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// maxDocument is Flux's limit for an encrypted file.
const maxDocument = 5 << 20

// Decrypt is the [stages.Decrypter] for the keys that [Stage] records.
func Decrypt(source stages.Encrypted, keys stages.DataKeys) ([]byte, error) {
	document, err := load(source)
	if err != nil {
		return nil, err
	}
	key, found := keys[document.keyID()]
	if !found {
		return nil, stages.ErrNoDataKey
	}
	return document.decrypt(key, func(string) {})
}

// document is a parsed SOPS document. The library's errors quote values, so none is passed on.
type document struct {
	tree sops.Tree
	to   stages.Format
}

func load(source stages.Encrypted) (_ *document, err error) {
	if len(source.Content) > maxDocument {
		return nil, fmt.Errorf("it is over the limit of %d MiB", maxDocument>>20)
	}
	if source.From == stages.FormatYAML {
		if err := yamlpos.Check(string(source.Content)); err != nil {
			return nil, err
		}
	}
	malformed := fmt.Errorf("it is no valid SOPS document in %s format", source.From)
	defer failOnPanic(&err, malformed)
	tree, err := storeFor(source.From).LoadEncryptedFile(source.Content)
	if err != nil {
		return nil, malformed
	}
	return &document{tree: tree, to: source.To}, nil
}

func (d *document) keyID() string {
	digest := sha256.New()
	for _, group := range d.tree.Metadata.KeyGroups {
		for _, master := range group {
			fmt.Fprintf(digest, "%q", master.EncryptedDataKey())
		}
	}
	return hex.EncodeToString(digest.Sum(nil))
}

// decrypt calls onValue with each decrypted value. Like Flux, it does not check the MAC, which any edit by
// kustomize breaks. AES-GCM still binds each value to its path.
func (d *document) decrypt(key []byte, onValue func(string)) (plain []byte, err error) {
	logging.SetLevel(logrus.PanicLevel) // sops would print comments to stderr
	unfit := fmt.Errorf("its content does not fit the %s format", d.to)
	defer failOnPanic(&err, unfit)
	cipher := &recordingCipher{Cipher: aes.NewCipher(), onValue: onValue}
	if _, err := d.tree.Decrypt(key, cipher); err != nil {
		if cipher.failedAt == "" {
			return nil, errors.New("a number or boolean is in the clear where SOPS expects ciphertext")
		}
		return nil, fmt.Errorf("%s was added or changed after encryption; SOPS' encrypted_regex can leave it out", cipher.failedAt)
	}
	plain, err = storeFor(d.to).EmitPlainFile(d.tree.Branches)
	if err != nil {
		return nil, unfit
	}
	return plain, nil
}

// failOnPanic turns a panic into failure. sops' stores panic on input of an unexpected structure.
func failOnPanic(err *error, failure error) {
	if recover() != nil {
		*err = failure
	}
}

type recordingCipher struct {
	sops.Cipher
	onValue  func(string)
	failedAt string
}

func (c *recordingCipher) Decrypt(ciphertext string, key []byte, path string) (any, error) {
	value, err := c.Cipher.Decrypt(ciphertext, key, path)
	c.failedAt = ""
	if err != nil {
		c.failedAt = strings.ReplaceAll(strings.TrimSuffix(path, ":"), ":", ".")
	} else if _, isComment := value.(sops.Comment); !isComment {
		c.onValue(fmt.Sprint(value))
	}
	return value, err
}

func storeFor(format stages.Format) sops.Store {
	settings := config.NewStoresConfig()
	switch format {
	case stages.FormatYAML:
		return yaml.NewStore(&settings.YAML)
	case stages.FormatJSON:
		return json.NewStore(&settings.JSON)
	case stages.FormatDotenv:
		return dotenv.NewStore(&settings.Dotenv)
	case stages.FormatINI:
		return ini.NewStore(&settings.INI)
	}
	return json.NewBinaryStore(&settings.JSONBinary)
}

package audit

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
)

// blindPlugins returns a run's spec with the digest of each plug-in's entry keyed. The entry may hold a
// credential, and its plain digest would let a reader test guesses. Equal entries still have equal digests.
func blindPlugins(spec, key []byte) ([]byte, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(spec, &fields); err != nil || fields["plugins"] == nil {
		return spec, err
	}
	var plugins []map[string]any
	err := json.Unmarshal(fields["plugins"], &plugins)
	if err != nil {
		return nil, err
	}
	for _, plugin := range plugins {
		keyed := hmac.New(sha256.New, key)
		fmt.Fprint(keyed, plugin["digest"])
		plugin["digest"] = fmt.Sprintf("hmac-sha256:%x", keyed.Sum(nil))
	}
	fields["plugins"], err = json.Marshal(plugins)
	if err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

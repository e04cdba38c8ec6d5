package bus

import (
	"errors"
	"net/url"
	"strings"
)

// ErrBadURL means that a list of servers is malformed. It never quotes the list, which may hold credentials.
var ErrBadURL = errors.New("want nats://[user:password@]host[:port], or several with commas between; percent-encode any punctuation in a password")

// checkURLs refuses a URL that the NATS client would quote in an error, and a password with
// punctuation that would make a part of it parse as a host.
func checkURLs(list string) error {
	for i, server := range strings.Split(list, ",") {
		server = strings.TrimSpace(server)
		if !strings.Contains(server, "://") {
			if i > 0 && strings.Contains(server, "@") {
				return ErrBadURL
			}
			server = "nats://" + server
		}
		parsed, err := url.Parse(server)
		if err != nil || parsed.Hostname() == "" || strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@") {
			return ErrBadURL
		}
	}
	return nil
}

// userOf returns the user name in the first URL of a list. It ignores a name with no password, which
// is a secret token.
func userOf(list string) string {
	first, _, _ := strings.Cut(list, ",")
	if parsed, err := url.Parse(strings.TrimSpace(first)); err == nil {
		if _, login := parsed.User.Password(); login {
			return parsed.User.Username()
		}
	}
	return ""
}

// inboxOf gives each user its own reply prefix, so that permissions can hide replies from other users.
func inboxOf(user string) string {
	if user == "" {
		return "_INBOX"
	}
	return "_INBOX." + token(user)
}

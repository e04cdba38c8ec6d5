package bus

import (
	"errors"
	"net/url"
	"strings"
)

// ErrBadURL means that a list of servers cannot be read. It never quotes the
// list, which may hold credentials.
var ErrBadURL = errors.New("want nats://[user:password@]host[:port], or several with commas between; percent-encode any punctuation in a password")

// checkURLs refuses what the NATS client would quote in an error, and a
// password whose punctuation would make a part of it pass for a host.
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

// userOf returns the user in the first of a list of servers. A name with no password is a token, and a secret.
func userOf(list string) string {
	first, _, _ := strings.Cut(list, ",")
	if parsed, err := url.Parse(strings.TrimSpace(first)); err == nil {
		if _, login := parsed.User.Password(); login {
			return parsed.User.Username()
		}
	}
	return ""
}

// inboxOf gives each user replies of its own, so that permissions can keep others from hearing them.
func inboxOf(user string) string {
	if user == "" {
		return "_INBOX"
	}
	return "_INBOX." + token(user)
}

package clouds

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

var tokenPattern = regexp.MustCompile(`token-of-([a-z0-9_-]+)`)

func tokenOf(subject string) string { return "token-of-" + subject }

func inAnHour() time.Time { return time.Now().Add(time.Hour).UTC() }

func newJWT(subject string) string {
	claims := jwt.RegisteredClaims{Subject: subject, ExpiresAt: jwt.NewNumericDate(inAnHour())}
	token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte("unchecked")) // a key of bytes always signs
	return token
}

// exchange returns the token for the last part of a JWT's subject, such as a ServiceAccount's name.
// It returns "" if the JWT is for another audience.
func exchange(presented, audience string) string {
	var claims jwt.RegisteredClaims
	_, _, err := jwt.NewParser().ParseUnverified(presented, &claims)
	if err != nil || (len(claims.Audience) > 0 && !strings.Contains(claims.Audience[0], audience)) {
		return ""
	}
	return tokenOf(claims.Subject[strings.LastIndex(claims.Subject, ":")+1:])
}

// subjectOf finds a token in any form that a client sends it in.
func subjectOf(r *http.Request) string {
	shown := r.Header.Get("Authorization") + " " + r.Header.Get("X-Vault-Token")
	if username, password, isBasic := r.BasicAuth(); isBasic {
		shown = username + " " + password + " " + exchange(password, "")
	}
	if encoded, isEKS := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer k8s-aws-v1."); isEKS {
		presigned, _ := base64.RawURLEncoding.DecodeString(encoded)
		shown = string(presigned)
	}
	if match := tokenPattern.FindStringSubmatch(shown); match != nil {
		return match[1]
	}
	return ""
}

func answerJSON(w http.ResponseWriter, format string, args ...any) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, format, args...)
}

func answerToken(w http.ResponseWriter, token string) {
	answerJSON(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, token)
}

func awsTokens(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>secret</SecretAccessKey>
<SessionToken>session</SessionToken><Expiration>%s</Expiration></Credentials><AssumedRoleUser><Arn>%s</Arn></AssumedRoleUser></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`,
		exchange(r.FormValue("WebIdentityToken"), "sts.amazonaws.com"), inAnHour().Format(time.RFC3339), AWSRole)
}

func awsRegistryTokens(w http.ResponseWriter, r *http.Request) {
	login := base64.StdEncoding.EncodeToString([]byte("AWS:" + tokenOf(subjectOf(r))))
	answerJSON(w, `{"authorizationData": [{"authorizationToken": %q, "expiresAt": %d}]}`, login, inAnHour().Unix())
}

func azureTokens(w http.ResponseWriter, r *http.Request) {
	const tenant = "https://" + azureLogin + "/tenant"
	switch {
	case r.Method == http.MethodPost && r.FormValue("client_secret") != "":
		answerToken(w, tokenOf(r.FormValue("client_secret")))
	case r.Method == http.MethodPost:
		answerToken(w, exchange(r.FormValue("client_assertion"), "api://AzureADTokenExchange"))
	default:
		answerJSON(w, `{"tenant_discovery_endpoint": "%[1]s/v2.0/.well-known/openid-configuration", "issuer": "%[1]s/v2.0",
			"token_endpoint": "%[1]s/oauth2/v2.0/token", "authorization_endpoint": "%[1]s/oauth2/v2.0/authorize"}`, tenant)
	}
}

func azureRegistryTokens(w http.ResponseWriter, r *http.Request) {
	answerJSON(w, `{"refresh_token": %q}`, newJWT(strings.TrimPrefix(r.FormValue("access_token"), tokenOf(""))))
}

func googleTokens(w http.ResponseWriter, r *http.Request) {
	if assertion := r.FormValue("assertion"); assertion != "" { // from a service account's key
		answerToken(w, tokenOf("key"))
		return
	}
	answerToken(w, exchange(r.FormValue("subject_token"), GoogleProvider))
}

func googleMetadata(w http.ResponseWriter, r *http.Request) {
	if !strings.HasSuffix(r.URL.Path, "/token") {
		http.NotFound(w, r)
		return
	}
	answerToken(w, tokenOf(Own))
}

// gitHubTokens names the app and its installation.
func gitHubTokens(w http.ResponseWriter, r *http.Request) {
	var claims jwt.RegisteredClaims
	_, _, _ = jwt.NewParser().ParseUnverified(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), &claims)
	installation := strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, "/app/installations/"), "/access_tokens")
	answerJSON(w, `{"token": %q, "expires_at": %q}`, tokenOf("app-"+claims.Issuer+"-"+installation), inAnHour().Format(time.RFC3339))
}

// vaultTokens names the role.
func vaultTokens(w http.ResponseWriter, r *http.Request) {
	var login struct{ Role, JWT string }
	if json.NewDecoder(r.Body).Decode(&login) != nil || exchange(login.JWT, Vault) == "" {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	answerJSON(w, `{"auth": {"client_token": %q}}`, tokenOf(login.Role))
}

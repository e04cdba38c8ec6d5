package cloud

import (
	"fmt"
	"net/url"
	"regexp"
)

// A tenant chooses a source's address, and whoever runs the server there gets the token. So the process's own tokens
// go only to a cloud's own hosts. Flux does not check that.

// service is a cloud's service, and the hosts that it has.
type service struct {
	name  string
	hosts *regexp.Regexp
}

var (
	azureDevOps  = service{"Azure DevOps", regexp.MustCompile(`(?i)^(dev\.azure\.com|[a-z0-9-]+\.visualstudio\.com)$`)}
	azureStorage = service{"Azure Storage", regexp.MustCompile(`(?i)^[a-z0-9.-]+\.blob\.(core\.(windows\.net|chinacloudapi\.cn|usgovcloudapi\.net)|storage\.azure\.net)$`)}
	awsRegistry  = service{"ECR", regexp.MustCompile(`^(public\.ecr\.aws|[0-9]+\.dkr[.-]ecr(-fips)?\.[a-z]+(-[a-z]+)+-[0-9]+\.` +
		`(amazonaws\.(com|com\.cn|eu)|sc2s\.sgov\.gov|c2s\.ic\.gov|cloud\.adc-e\.uk|csp\.hci\.ic\.gov|on\.aws))$`)}
)

func (i Identity) checkAddress(of service, address *url.URL) error {
	isService := address.Scheme == "https" && of.hosts.MatchString(address.Hostname())
	if i.IsOwn() && !isService {
		return fmt.Errorf("its token goes only to %s over HTTPS, and not to %s://%s: give the source a serviceAccountName", of.name, address.Scheme, address.Host)
	}
	return nil
}

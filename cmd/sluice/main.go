// Command sluice reconciles Flux repositories, and explains where each rendered field comes from.
package main

import "github.com/sluice-gitops/sluice/cmd/sluice/cli"

func main() { cli.Main() }

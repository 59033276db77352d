// StreamingFast's server without its backup plug-in, which would bring in a Kubernetes client.
package main

import "github.com/streamingfast/firehose-ethereum/cmd/fireeth/cli"

func main() {
	cli.Main(cli.RegisterCommonFlags, nil, nil)
}

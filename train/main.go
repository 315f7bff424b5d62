// Command train is fullstep: it teaches a small language model to reason better, from problems and
// their final answers. Run it without arguments for its verbs.
package main

import "fullstep/train/cli"

func main() { cli.Main() }

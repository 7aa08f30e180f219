// Command xfetch simulates cache stampedes, finds the settings that fit your
// traffic, and runs the cache as a reverse proxy.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
)

type cli struct {
}

// streams are the standard files, which tests replace.
type streams struct {
	in       io.Reader
	out, err io.Writer
}

const (
	exitFailure     = 1
	exitUsage       = 2
	exitInterrupted = 130 // as shells report a command that SIGINT ended
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], streams{os.Stdin, os.Stdout, os.Stderr}))
}

// run carries out a command line and returns the exit status.
func run(ctx context.Context, args []string, std streams) int {
	if len(args) == 0 {
		args = []string{"--help"}
	}
	helped := false
	parser := kong.Must(&cli{},
		kong.Name("xfetch"),
		kong.Description("A cache that stops stampedes by refreshing values before they expire."),
		kong.Writers(std.out, std.err),
		kong.Exit(func(int) { helped = true }),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 100}),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(std),
	)
	command, err := parser.Parse(args)
	if helped {
		return 0
	}
	if err != nil {
		fmt.Fprintf(std.err, "xfetch: %v\nAdd --help for the usage.\n", err)
		return exitUsage
	}
	switch err := command.Run(); {
	case err == nil:
		return 0
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		fmt.Fprintln(std.err, "xfetch: interrupted")
		return exitInterrupted
	default:
		fmt.Fprintf(std.err, "xfetch: %v\n", err)
		return exitFailure
	}
}

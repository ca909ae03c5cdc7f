package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/term"

	"github.com/sshmcp/sshmcp/sshpool/ask"
	"github.com/sshmcp/sshmcp/sshpool/dial"
)

// check is ssh_host_info with check, for a person. On a terminal it asks for
// secrets there, and offers to trust a new host key.
func check(ctx context.Context, f *flags, name string) error {
	person, atTerminal := newPerson(f), term.IsTerminal(int(os.Stdin.Fd()))
	if atTerminal {
		person = ask.NewTerminal()
	}
	pool := newPool(f, person)
	defer pool.Close()
	host, err := pool.Config.Resolve(ctx, name)
	if err != nil {
		return err
	}
	fmt.Println(host.Describe())
	ctx, cancel := context.WithCancel(ctx)
	var standingIn sync.WaitGroup
	standingIn.Go(func() { standInForDashboard(ctx, person) })
	defer standingIn.Wait()
	defer cancel()
	for {
		report, err := pool.Remote(host).Check(ctx, true)
		unknown, ok := errors.AsType[*dial.UnknownHostError](err)
		if !ok || !atTerminal {
			fmt.Print(report)
			return err
		}
		if yes, _ := person.Confirm(ctx, unknown.Question()); !yes { // No answer means no.
			return err
		}
		if err := unknown.Trust(); err != nil {
			return err
		}
	}
}

// standInForDashboard shows notices, and keeps a check with no terminal and no askpass from waiting for nobody.
func standInForDashboard(ctx context.Context, person *ask.Person) {
	for {
		questions, changed := person.Open()
		for _, question := range questions {
			if question.Notice {
				fmt.Fprintf(os.Stderr, "%s says %q.\n", question.Host, question.Prompt)
			} else if question.InDashboard {
				fmt.Fprintf(os.Stderr, "%s asks %q. Run this on a terminal to answer.\n", question.Host, question.Prompt)
				person.Decline(question.ID)
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

package dial

import (
	"context"
	"errors"
	"regexp"

	"github.com/sshmcp/sshmcp/sshpool/ask"
)

// passwordPrompt fits the ways in which sshd, PAM and ssh ask for a lasting password, and nothing else.
var passwordPrompt = regexp.MustCompile(`(?i)^(?:\((\S+)\) ?)?(?:(\S+)'s )?password(?: for \S+)?: *$`)

// answer asks the person what a server wants to know. Only a password is remembered.
func (a *attempt) answer(ctx context.Context, prompt string, echo bool) (string, error) {
	defer a.pause()()
	q := ask.Question{Host: a.host.Name, Server: a.host.Address(), Prompt: prompt, Echo: echo}
	if !passwordPrompt.MatchString(prompt) {
		a.markOneTime()
		return a.person.Secret(ctx, q)
	}
	return a.remembered(ctx, q)
}

func (a *attempt) remembered(ctx context.Context, q ask.Question) (string, error) {
	a.mu.Lock()
	a.passwords = append(a.passwords, q)
	a.mu.Unlock()
	return a.person.Remembered(ctx, q)
}

// asksAgain reports whether ssh has had a password for this prompt's account already, and
// forgets that one. Either it was wrong and ssh tries another method, or two hops look alike.
func (a *attempt) asksAgain(prompt string) (again bool) {
	account := func(prompt string) string {
		return passwordPrompt.ReplaceAllString(prompt, "$1$2")
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, q := range a.passwords {
		if passwordPrompt.MatchString(prompt) && account(q.Prompt) == account(prompt) {
			a.person.Forget(q)
			again = true
		}
	}
	return again
}

// forgetPasswords is for a refused login. It reports whether any had been used.
func (a *attempt) forgetPasswords() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, q := range a.passwords {
		a.person.Forget(q)
	}
	return len(a.passwords) > 0
}

// judgePasswords takes the outcome of the login. Some servers answer a wrong password by hanging up.
// So the last one before a broken login is kept only if it worked the time before.
func (a *attempt) judgePasswords(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil || len(a.passwords) == 0 {
		for _, q := range a.passwords {
			a.worked.Store(q.Topic(), true)
		}
		return
	}
	last := a.passwords[len(a.passwords)-1]
	broken, _ := errors.AsType[*NetworkError](err)
	if broken != nil && (broken.beforeLogin || !passwordPrompt.MatchString(last.Prompt)) {
		return // It was a gateway's, or a passphrase.
	}
	if _, worked := a.worked.LoadAndDelete(last.Topic()); broken != nil && !worked {
		a.person.Forget(last)
		broken.lasting = true
		broken.Cure = "The password may have been wrong or too late, and is forgotten; call again to have the person asked afresh"
	}
}

package ask

import (
	"crypto/rand"
	"time"
)

// noticeDelay lets a login that goes on by itself pass without a word.
const noticeDelay = 2 * time.Second

// Notify opens a notice for a login that waits for the person to act elsewhere, as to touch a key
// or to visit a link. It does so after a delay, and then calls shown. Nothing answers a notice.
func (p *Person) Notify(host, text string, shown func()) (withdraw func()) {
	w := &pending{Question: Question{ID: rand.Text(), Host: host, Prompt: text, Notice: true, Waiting: []string{host}}, done: make(chan struct{})}
	opened := make(chan struct{})
	timer := time.AfterFunc(noticeDelay, func() {
		defer close(opened)
		shown()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.open = append(p.open, w)
		p.announce()
	})
	return func() {
		if timer.Stop() {
			return
		}
		<-opened
		p.mu.Lock()
		defer p.mu.Unlock()
		p.settle(w, "", nil)
	}
}

// Package dashboard shows a pool's sessions and jobs in a browser, as they run.
// The person can stop a job there and give a secret that a login asks for. They
// can make no decision there, because the model knows the page's URL.
//
// # WebSockets
//
// A socket takes the token as "Authorization: Bearer TOKEN" or, since a browser
// cannot set that header, as the subprotocols "sshmcp" and "bearer.TOKEN". Each
// message is one JSON object in a text frame. Anything that the server does not expect closes that socket.
// Close code 1001 means that sshmcp is exiting, and 1000 that the entry was removed.
//
// An entry is a session, or a host that ran jobs without one. Its key is
// "session/NAME" or "host/NAME".
//
// /ws/dashboard sends the whole state at once, and again whenever it changes:
//
//	{"type": "state", "history": 500,
//	 "sessions":  [{"name", "host", "port", "user", "status", "connected_at"}],
//	 "hosts":     [{"name", "host", "port", "user", "status"}],
//	 "jobs":      [{"id", "entry", "kind", "title", "state", "started", "done", "total"}],
//	 "activity":  {ENTRY: JOBS_ENDED},
//	 "questions": [{"id", "host", "prompt", "echo"}]}
//
// Only unfinished jobs are listed. The socket takes these requests, and answers one
// that fails with {"type": "error", "id", "message"}:
//
//	{"type": "stop",    "id": JOB}
//	{"type": "forget",  "id": ENTRY}
//	{"type": "history", "lines": 2000}
//	{"type": "answer",  "id": QUESTION, "secret": TEXT}
//	{"type": "decline", "id": QUESTION}
//
// /ws/session/{name} and /ws/host/{name} answer 404 until the entry exists, and take
// no requests. They send its history at once, even if empty, and then its live output:
//
//	{"next": 5120, "skipped": 0,
//	 "jobs":    {JOB: {"kind", "title", "started"}},
//	 "records": [{"job": JOB, "type": "stdout", "data": BASE64}]}
//
// A record's type is "start" (the data is the title), "stdout", "stderr" (raw bytes,
// cut anywhere) or "end" (the status line; "ms" is the duration). Reconnecting with
// ?from=NEXT resumes after that message.
//
// A viewer is sent about 1 MB or 50,000 lines a second at most, and never slows a job.
// Of a faster job it gets the latest output, and "skipped" counts the bytes that were
// left out before the first record. The end of the output is always sent.
package dashboard

package main

import "os"

func protocolInput() *os.File { return os.Stdin }

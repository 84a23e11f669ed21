//go:build !linux

package main

import "log"

func main() {
	log.Fatal("the lab is made of Linux namespaces: run it in a Linux virtual machine")
}

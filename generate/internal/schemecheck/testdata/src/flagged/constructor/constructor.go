// Package constructor is checked with -through-tests.
package constructor

import "cases/api"

func New() any { api.Register(); return nil }

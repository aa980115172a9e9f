// Package differential has only tests. Each plays one scenario to client-go's informers and
// to a generated factory, with the default rate limit and back-off, and fails if the
// factory does worse.
//
// A scenario is a cold start and then some episodes. An episode is a fault and the calm
// after it, and is judged on its own figures. Both libraries jitter their back-off, so the
// bounds come from all that client-go might have done, not only from what it did: see
// bounds_test.go. Where the factory is meant to cost more, allowances_test.go says why.
package differential

package leader

import (
	"flag"
	"strconv"
)

// AddFlags binds c to the flags that the Kubernetes components use: --leader-elect,
// and --leader-elect- followed by lease-duration, renew-deadline, retry-period,
// resource-name and resource-namespace. What c holds becomes their defaults.
//
// For pflag, pass a new flag.FlagSet, and then give that to AddGoFlagSet.
func (c *Config) AddFlags(flags *flag.FlagSet) {
	c.defaultTimings()
	flags.Var(negated{&c.Disabled}, "leader-elect",
		"Work only while holding a Lease. Turn it off only if two replicas never run at once.")
	flags.DurationVar(&c.LeaseDuration, "leader-elect-lease-duration", c.LeaseDuration,
		"How long after the last renewal another replica may take the lease. A fraction of a second is dropped.")
	flags.DurationVar(&c.RenewDeadline, "leader-elect-renew-deadline", c.RenewDeadline,
		"How long a renewal may be overdue before the leader stops working.")
	flags.DurationVar(&c.RetryPeriod, "leader-elect-retry-period", c.RetryPeriod,
		"The pause between attempts to take or renew the lease.")
	flags.StringVar(&c.Name, "leader-elect-resource-name", c.Name, "The name of the Lease.")
	flags.StringVar(&c.Namespace, "leader-elect-resource-namespace", c.Namespace, "The namespace of the Lease. If empty, that of the pod.")
}

// negated is a boolean flag that stores the opposite of what it is given.
type negated struct{ disabled *bool }

func (n negated) IsBoolFlag() bool { return true }

// Type is for pflag's help.
func (n negated) Type() string { return "bool" }

// String is "false" for the zero value, so that help shows a default of true.
func (n negated) String() string { return strconv.FormatBool(n.disabled != nil && !*n.disabled) }

func (n negated) Set(text string) error {
	value, err := strconv.ParseBool(text)
	if err == nil {
		*n.disabled = !value
	}
	return err
}

package controllerruntime

// CheckReadiness runs the check that the manager has on /readyz, with no port.
func CheckReadiness(m Manager) error { return m.(*termManager).readiness.check(nil) }

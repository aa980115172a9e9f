// Package controllerruntime gives an operator that is built on controller-runtime the informers
// of this module, for one changed line:
//
//	mgr, err := controllerruntime.NewManager(config, ctrl.Options{ /* unchanged */ }) // was ctrl.NewManager
//
// An operator that builds its controllers in the manager's SetupEveryTerm also outlives a lost lease.
//
// [NewCache] is the cache alone, for controller-runtime's own manager.
//
// Only a program that imports this package builds or downloads controller-runtime.
package controllerruntime

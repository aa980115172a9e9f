package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
)

// User is a service account on a [Kube] server, with one of its tokens.
type User struct {
	Access
	// Name is what RBAC and the server's errors call it.
	Name  string
	admin kubernetes.Interface
}

// User returns a new token for a service account. It creates the account, with no
// rights, and its namespace if need be. Earlier tokens stay valid.
func (s *Server) User(ctx context.Context, namespace, name string) (*User, error) {
	admin, err := kubernetes.NewForConfig(s.Config())
	if err != nil {
		return nil, err
	}
	if err := s.EnsureNamespaces(ctx, namespace); err != nil {
		return nil, err
	}
	accounts := admin.CoreV1().ServiceAccounts(namespace)
	_, err = accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, err
	}
	token, err := accounts.CreateToken(ctx, name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	user := &User{Access: s.Access, Name: "system:serviceaccount:" + namespace + ":" + name, admin: admin}
	user.Token = token.Status.Token
	return user, nil
}

// EnsureNamespaces creates those that a [Kube] server does not have.
func (s *Server) EnsureNamespaces(ctx context.Context, names ...string) error {
	admin, err := kubernetes.NewForConfig(s.Config())
	if err != nil {
		return err
	}
	for _, name := range names {
		_, err := admin.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return nil
}

// Grant allows verbs on a resource in a namespace, or everywhere if that is empty,
// and waits until the server honours it. revoke takes it back and waits likewise, so
// no other grant may allow the first verb. A watch that is open outlives a revocation.
func (u *User) Grant(ctx context.Context, namespace, group, resource string, verbs ...string) (revoke func(context.Context) error, err error) {
	return u.GrantNames(ctx, namespace, group, resource, nil, verbs...)
}

// GrantNames is Grant for the objects that have some names, or with none for all.
func (u *User) GrantNames(ctx context.Context, namespace, group, resource string, names []string, verbs ...string) (revoke func(context.Context) error, err error) {
	if len(verbs) == 0 {
		return nil, errors.New("a grant needs a verb")
	}
	rbac := u.admin.RbacV1()
	role, err := rbac.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "grant-"},
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{group}, Resources: []string{resource}, ResourceNames: names, Verbs: verbs}},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	meta := metav1.ObjectMeta{Name: role.Name}
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: u.Name}}
	ref := rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name}
	if namespace == "" {
		_, err = rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: ref}, metav1.CreateOptions{})
	} else {
		_, err = rbac.RoleBindings(namespace).Create(ctx, &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: ref}, metav1.CreateOptions{})
	}
	if err != nil {
		return nil, err
	}
	action := authorizationv1.ResourceAttributes{Namespace: namespace, Group: group, Resource: resource, Verb: verbs[0]}
	if len(names) > 0 {
		action.Name = names[0]
	}
	return func(ctx context.Context) error {
		if err := rbac.ClusterRoles().Delete(ctx, role.Name, metav1.DeleteOptions{}); err != nil {
			return err
		}
		return u.AwaitAllowed(ctx, action, false)
	}, u.AwaitAllowed(ctx, action, true)
}

// AwaitAllowed waits until the server's answer for an action is as wanted. RBAC
// works from a cache, so it lags behind a change.
func (u *User) AwaitAllowed(ctx context.Context, action authorizationv1.ResourceAttributes, want bool) error {
	err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		review, err := u.admin.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: u.Name, ResourceAttributes: &action},
		}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed == want, err
	})
	if err != nil {
		return fmt.Errorf("wait until %s may %s %s in %q is %t: %w", u.Name, action.Verb, action.Resource, action.Namespace, want, err)
	}
	return nil
}

//! Authenticates bearer tokens and checks RBAC permissions through the apiserver.

use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec, UserInfo},
    authorization::v1::{
        NonResourceAttributes, ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
    },
};
use kube::{Api, api::PostParams};

use super::{Cluster, ClusterError};

/// Whether a token may read a path.
#[derive(Debug, Clone)]
pub enum Access {
    Granted,
    UnknownToken,
    Denied { user: String },
}

impl Cluster {
    pub async fn check_access(&self, token: &str, path: &str) -> Result<Access, ClusterError> {
        let spec = TokenReviewSpec {
            token: Some(token.to_owned()),
            audiences: None,
        };
        let review = TokenReview {
            spec,
            ..TokenReview::default()
        };
        let status = self
            .call_api(Api::all(self.client.clone()).create(&PostParams::default(), &review))
            .await?
            .status;
        let Some(user) = status
            .filter(|status| status.authenticated == Some(true))
            .and_then(|status| status.user)
        else {
            return Ok(Access::UnknownToken);
        };
        let name = user.username.clone().unwrap_or_default();
        let attributes = NonResourceAttributes {
            path: Some(path.into()),
            verb: Some("get".into()),
        };
        let spec = SubjectAccessReviewSpec {
            non_resource_attributes: Some(attributes),
            ..build_review_spec(user)
        };
        Ok(if self.is_allowed(spec).await? {
            Access::Granted
        } else {
            Access::Denied { user: name }
        })
    }

    pub async fn may_thaw(&self, user: UserInfo, namespace: &str) -> Result<bool, ClusterError> {
        let attributes = ResourceAttributes {
            verb: Some("thaw".into()),
            group: Some("polexc.io".into()),
            resource: Some("workloads".into()),
            namespace: Some(namespace.into()),
            ..ResourceAttributes::default()
        };
        self.is_allowed(SubjectAccessReviewSpec {
            resource_attributes: Some(attributes),
            ..build_review_spec(user)
        })
        .await
    }

    async fn is_allowed(&self, spec: SubjectAccessReviewSpec) -> Result<bool, ClusterError> {
        let review = SubjectAccessReview {
            spec,
            ..SubjectAccessReview::default()
        };
        let response = self
            .call_api(Api::all(self.client.clone()).create(&PostParams::default(), &review))
            .await?;
        Ok(response.status.is_some_and(|status| status.allowed))
    }
}

fn build_review_spec(user: UserInfo) -> SubjectAccessReviewSpec {
    SubjectAccessReviewSpec {
        user: user.username,
        uid: user.uid,
        groups: user.groups,
        extra: user.extra,
        ..Default::default()
    }
}

//! Puts a cluster's calls into the log and the report, beside AWS's.

use std::task::{Context, Poll};

use futures::future::BoxFuture;
use http::{Method, Request, Response};
use tower::Service;

use crate::system::calls::InFlight;
use credstrap_core::report::support::CallResult;

pub struct Logged<S>(pub S);

impl<S, Sent, Received> Service<Request<Sent>> for Logged<S>
where
    S: Service<Request<Sent>, Response = Response<Received>>,
    S::Future: Send + 'static,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: Request<Sent>) -> Self::Future {
        let in_flight = InFlight::begin(action_of(request.method()), request.uri().path(), None);
        let reply = self.0.call(request);
        Box::pin(async move {
            let reply = reply.await;
            match &reply {
                Ok(reply) => in_flight.end(
                    result_of(reply),
                    &format!("HTTP {}", reply.status().as_u16()),
                ),
                Err(_) => in_flight.end(CallResult::default(), "no reply"),
            }
            reply
        })
    }
}

fn action_of(method: &Method) -> &'static str {
    match *method {
        Method::GET => "cluster:get",
        Method::POST => "cluster:create",
        Method::DELETE => "cluster:delete",
        _ => "cluster:update",
    }
}

fn result_of<Body>(reply: &Response<Body>) -> CallResult {
    let audit_id = reply
        .headers()
        .get("audit-id")
        .and_then(|id| id.to_str().ok());
    CallResult {
        status: Some(reply.status().as_u16()),
        request_id: audit_id.map(String::from),
        ..CallResult::default()
    }
}

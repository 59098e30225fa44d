//! What every reply of AWS says beside its content: its request ID, and what time it is there.

use std::cell::RefCell;
use std::time::SystemTime;

use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpConnector,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_types::DateTime;
use aws_smithy_types::date_time::Format;
use aws_types::request_id::RequestId;
use aws_types::sdk_config::TimeSource;

use crate::system::clock;
use credstrap_core::report::support::CallResult;

tokio::task_local! {
    /// Of the call that is being polled. The SDK hands no headers back for a call that worked.
    static LATEST: RefCell<CallResult>;
}

/// Makes the call, and also returns its reply's status and request ID.
pub async fn observed<T>(call: impl Future<Output = T>) -> (T, CallResult) {
    let with_reply = async { (call.await, LATEST.with(RefCell::take)) };
    LATEST.scope(RefCell::default(), with_reply).await
}

/// Looks at each reply on its way to the SDK.
#[derive(Debug)]
pub struct Observer(pub SharedHttpConnector);

impl HttpConnector for Observer {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let reply = self.0.call(request);
        HttpConnectorFuture::new(async move { reply.await.inspect(observe) })
    }
}

fn observe(reply: &HttpResponse) {
    let date = reply.headers().get("date");
    if let Some(time) = date.and_then(|text| DateTime::from_str(text, Format::HttpDate).ok()) {
        clock::learn(time.secs());
    }
    let result = CallResult {
        status: Some(reply.status().as_u16()),
        request_id: reply.request_id().map(String::from),
        ..CallResult::default()
    };
    // The SDK's own calls for credentials belong to no call of ours.
    let _ = LATEST.try_with(|latest| latest.replace(result));
}

/// Has the SDK sign by AWS's time.
#[derive(Debug)]
pub struct AwsClock;

impl TimeSource for AwsClock {
    fn now(&self) -> SystemTime {
        clock::system_time()
    }
}

"""Buckets with attribute-based access control, whose tags only S3 Control takes."""

from urllib.parse import parse_qs, urlsplit

from moto.s3.models import FakeBucket, s3_backends

from . import tags
from .account import Account
from .wire import Call, Reply


def handle(call: Call, account: Account, bucket: FakeBucket) -> Reply:
    if call.operation == "GetBucketAbac":
        status = "Enabled" if bucket.name in account.abac_buckets else "Disabled"
        return Reply(200, f"<AbacStatus><Status>{status}</Status></AbacStatus>".encode())
    backend = s3_backends[call.account][call.partition]
    current = backend.tagger.get_tag_dict_for_resource(bucket.arn)
    if call.operation == "ListTagsForResource":
        listing = f"<ListTagsForResourceResult><Tags>{tags.to_xml(current)}</Tags></ListTagsForResourceResult>"
        return Reply(200, listing.encode())
    merged = current | tags.in_xml(call.body)
    removed = parse_qs(urlsplit(call.target).query).get("tagKeys", [])
    backend.put_bucket_tagging(bucket.name, {key: value for key, value in merged.items() if key not in removed})
    return Reply(204)
